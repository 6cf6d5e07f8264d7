"""A stack from its first deployment to its removal, as the manual has it, on the emulator."""

import os

import boto3

from tests.docs.examples import starting_with
from tests.docs.scenes import RUN_BY
from tests.docs.test_examples import executable
from tests.support.checkout import fresh_checkout
from tests.support.ministack import running_ministack, tool
from tests.support.stack import run, user_env
from tests.support.url_proxy import S3_HOST, function_url_proxy

REGION = "eu-west-1"
PROFILE = "[profile ops]\naws_access_key_id = test\naws_secret_access_key = test\n"
# The only prompts are those of `sam delete`.
YES = "y\n" * 3


def test_a_stack_is_deployed_upgraded_and_removed(tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", fresh_checkout(tmp_path / "origin"), clone, env=user_env(), check=True)
    (tools := clone / ".tools" / "bin").mkdir(parents=True)
    for name in ("uv", "python3.13"):
        (tools / name).symlink_to(tool(name))
    os.utime(clone / "Makefile", (0, 0))
    (config := tmp_path / "aws").write_text(PROFILE)
    steps = [each for start in RUN_BY["docs/test_on_aws.py"] for each in starting_with(start)]
    script = "".join(f"{step}\n[ $? = 0 ]\n" for step in steps)
    with (
        running_ministack(enforce_iam=True) as endpoint,
        function_url_proxy(endpoint, REGION, tmp_path) as proxy,
    ):
        env = user_env() | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": f"https://{S3_HOST}",
            "AWS_CA_BUNDLE": proxy["SSL_CERT_FILE"],
            "AWS_CONFIG_FILE": str(config),
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "SAM_CLI_TELEMETRY": "0",
            "SAM_CLI_POLL_DELAY": "0.2",
        }
        # Only SAM goes through the proxy, since the build needs the package index.
        through = " ".join(
            f"{name}={value}" for name, value in proxy.items() if "proxy" in name.lower()
        )
        executable(tools / "sam", f'[ "$1" = build ] || export {through}\nexec {tool("sam")} "$@"')
        shown = run("bash", "-ec", script, env=env, cwd=clone, typed=YES, check=True).stdout
        aws = boto3.Session("test", "test", region_name=REGION)
        tables = aws.client("dynamodb", endpoint_url=endpoint).list_tables()["TableNames"]
        functions = aws.client("lambda", endpoint_url=endpoint).list_functions()["Functions"]
    assert shown.count("Alerts and alarms go to oncall@example.com") == 2
    assert [f"WATCHBILL_TABLE={each}" in shown for each in tables] == [True]
    assert not functions
