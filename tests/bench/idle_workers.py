"""Real idle workers, on the real clock, against the Lambda handlers behind a loopback port."""

import base64
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.bench.callers import WATCHBILL
from tests.support.serving import eventually
from watchbill import Client
from watchbill.hosts.mail import Postman
from watchbill.hosts.plugin import Binding
from watchbill.hosts.seat import Seat, State
from watchbill.operations.catalog import BY_PATH, TAKE

# A stack captures the whole process's output while it answers.
_ONE_AT_A_TIME = threading.Lock()


def attend(role, started):
    """What the plugin of an idle `run` does towards the service, with no model behind it."""
    client = Client.from_env(agent=role)
    binding = Binding(project="/", team="acme", role=role, agent=role)
    seat = Seat(client, binding, lambda standing: None, lambda deadline: True)
    seat.start(None)
    eventually(lambda: seat.standing.state is State.HELD)
    postman = Postman(client, binding, lambda messages: Path(started).touch() or True)

    def forever(fetch):
        while True:
            fetch()

    threading.Thread(target=forever, args=(postman.fetch_for_agent,), daemon=True).start()
    forever(postman.fetch_for_role)


class Door(ThreadingHTTPServer):
    """It passes each request to the stack, and counts the takes."""

    def __init__(self, stack, world):
        self.takes = 0
        door = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                path, _, query = self.path.partition("?")
                event = {
                    "rawPath": path,
                    "rawQueryString": query,
                    "headers": {name.lower(): value for name, value in self.headers.items()},
                    "requestContext": {"http": {"method": self.command}},
                    "body": self.rfile.read(int(self.headers.get("content-length", 0))).decode(),
                }
                with _ONE_AT_A_TIME:
                    world.now = datetime.now(UTC)
                    reply = stack.invoke(BY_PATH[path].function, event)
                    door.takes += path == TAKE.path
                body = reply["body"].encode()
                self.send_response(reply["statusCode"])
                for header in reply["headers"].items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(base64.b64decode(body) if reply["isBase64Encoded"] else body)

            do_GET = do_POST = answer

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


@contextmanager
def idle(verb, stack, world, folder):
    """Gives a function that times a message sent just after a take found none."""
    door, started = Door(stack, world), folder / f"{verb}-started"
    script = f"from {__name__} import attend; attend({verb!r}, {str(started)!r})"
    words = ["work", "touch", started] if verb == "work" else ["hold", sys.executable, "-c", script]
    command = [WATCHBILL, words[0], "acme", verb, "--agent", verb, "--", *words[1:]]
    variables = {"WATCHBILL_URL": door.url, "WATCHBILL_KEY": stack.key}
    sender = Client(door.url, stack.key, agent="maya")
    sender.define("acme", verb, policy="exclusive", maintainer="maya")
    process = subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL)

    def seconds_to_start():
        takes = door.takes
        eventually(lambda: door.takes > takes)
        began = time.monotonic()
        sender.inbox_send("acme", f"@{verb}", "job", "Add up March.")
        eventually(started.exists)
        return time.monotonic() - began

    try:
        # By its second take, it has made the calls that it makes only once.
        eventually(lambda: door.takes > 1)
        yield seconds_to_start
    finally:
        process.terminate()
        process.wait()
        door.shutdown()
