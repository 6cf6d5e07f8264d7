"""Keeps tests and benchmarks away from the developer's own account, backend and identity."""

import os


def isolate():
    for name in list(os.environ):
        if name.startswith(("AWS_", "WATCHBILL_", "FULCRA_", "GITHUB_")):
            del os.environ[name]
    # Each command that a test starts would otherwise compile all that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        # Nothing listens here, so a call that no test has redirected fails on loopback.
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        SAM_CLI_TELEMETRY="0",
    )
