"""How a session's other processes reach its attendant: one line of JSON each way, on a socket.

Claude Code runs this file for the two hooks that an MCP tool cannot answer. So it imports only the
standard library.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path

START, WAIT = "start", "wait"
# The host starts the attendant and these hooks together.
STARTUP_SECONDS = 30.0
# The host needs a moment to see that the attendant has died.
NOTICING_SECONDS = 1.0
_WAKE = 2
_DIED = "Its process has died. If your tools are refused, ask the user to reconnect it under /mcp."


def address(key: str, suffix: str = "sock") -> Path:
    """It is not under TMPDIR, which a host may change for some of its children."""
    folder = Path(f"/tmp/watchbill-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users; remove it")
    return folder / f"{key}.{suffix}"


def ask(key: str, event: bytes) -> bytes:
    """The answer is empty if the attendant died first."""
    give_up_at = time.monotonic() + STARTUP_SECONDS
    while True:
        with socket.socket(socket.AF_UNIX) as line:
            try:
                line.connect(str(address(key)))
            except (FileNotFoundError, ConnectionRefusedError):
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.02)
                continue
            line.sendall(event + b"\n")
            return line.makefile("rb").readline()


def main(verb: str) -> int:
    event, key = json.load(sys.stdin), os.environ["CLAUDE_PID"]
    if verb == WAIT:
        event["hook_event_name"] = WAIT
    elif exports := os.environ.get("CLAUDE_ENV_FILE"):
        # The attendant rewrites that file for each tenure, and the shell reads it for each command.
        with Path(exports).open("a") as file:
            print(f"[ ! -f {address(key, 'env')} ] || . {address(key, 'env')}", file=file)
    answer = ask(key, json.dumps(event).encode())
    if verb == START:
        print(json.dumps(json.loads(answer)["output"]))
        return 0
    if not answer:
        # Where Claude Code starts a dead attendant again, it does so only in a turn.
        time.sleep(NOTICING_SECONDS)
    text = json.loads(answer)["output"].get("ring") if answer else _DIED
    print(text or "", file=sys.stderr)
    return _WAKE if text else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
