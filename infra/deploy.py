"""Deploy what `sam build` made, and say what to do next.

Usage: python -m infra.deploy SAM STACK [NAME=VALUE]...
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import yaml

from infra.stack import Stack, describe, region
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.errors import Unreachable
from watchbill.repository.heartbeats import require_no_older_stack
from watchbill.repository.layout import heartbeat_key
from watchbill.service.deployment import open_store
from watchbill.store.protocol import Store

TEMPLATE = Path("template.yaml")
SAM_CONFIG = Path("samconfig.toml")
FIRST_SWEEP_SECONDS = 90


def quoted(name: str, value: str) -> str:
    return '{}="{}"'.format(name, value.replace('"', r"\""))


def overrides(parameters: tuple[str, ...]) -> list[str]:
    """SAM ignores a name that it does not know, and a mistyped AlertEmail would alert nobody."""
    known = yaml.load(TEMPLATE.read_text(), yaml.BaseLoader)["Parameters"]
    given = []
    for parameter in parameters:
        name, equals, value = parameter.partition("=")
        if name not in known or not equals:
            sys.exit(f"PARAMS: {parameter!r} is not NAME=VALUE for one of {', '.join(known)}.")
        given.append(quoted(name, value))
    return ["--parameter-overrides", *given] if given else []


def update_sam_config(name: str, stack: Stack) -> None:
    """A guided deploy saves every parameter, and the next `sam deploy` would put them back."""
    values = " ".join(quoted(*parameter) for parameter in stack.parameters.items())
    line = f"parameter_overrides = {json.dumps(values, ensure_ascii=False)}"
    tables = re.split(r"(?m)^(?=\[)", SAM_CONFIG.read_text("utf-8"))
    for index, table in enumerate(tables):
        if f'stack_name = "{name}"' in table and f'region = "{stack.region}"' in table:
            tables[index] = re.sub(r'(?m)^parameter_overrides = ".+"$', lambda _: line, table)
    SAM_CONFIG.write_text("".join(tables), "utf-8")


def next_steps(stack: Stack) -> str:
    if email := stack.parameters["AlertEmail"]:
        alerts = f"Alerts and alarms go to {email}, once it has confirmed the email from AWS."
    else:
        alerts = "Nobody gets the stack's alarms yet: deploy with PARAMS=AlertEmail=ADDRESS."
    operator = f"AWS_REGION={stack.region} WATCHBILL_TABLE={stack.outputs['Table']}"
    return f"""
Watchbill is deployed. Callers need this URL and a key:

  export WATCHBILL_URL={stack.outputs["Url"]}

An MCP client needs a key and {stack.outputs["McpEndpoint"]}

Make the first key, with your team's name for TEAM:

  {operator} .venv/bin/watchbill keys create TEAM --scope admin

{alerts}"""


def wait_for_first_sweep(store: Store) -> None:
    """After an upgrade, commands refuse the table until the new code has swept it once."""
    try:
        store.get(heartbeat_key(Source.SCHEDULE))
    except Unreachable:
        # A role that may only deploy cannot read the table, so it has no command to run there.
        return None
    for _ in range(FIRST_SWEEP_SECONDS):
        try:
            return require_no_older_stack(store)
        except Unreachable:
            time.sleep(1)
    sys.exit("The stack is deployed, but its schedule has not swept since. Look at its logs.")


def main(sam: str, name: str, *parameters: str) -> None:
    command = [sam, "deploy", "--stack-name", name]
    command += ["--region", region(), "--resolve-s3", "--s3-prefix", name, "--no-progressbar"]
    command += ["--capabilities", "CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
    command += ["--no-confirm-changeset", "--no-fail-on-empty-changeset", *overrides(parameters)]
    # samconfig.toml has no such environment, so parameters left out keep their deployed values.
    command += ["--config-env", "make-deploy"]
    if failure := subprocess.run(command).returncode:
        sys.exit(failure)
    stack = describe(name)
    if SAM_CONFIG.exists():
        update_sam_config(name, stack)
    wait_for_first_sweep(open_store(stack.outputs["Table"]))
    print(next_steps(stack))


if __name__ == "__main__":
    main(*sys.argv[1:])
