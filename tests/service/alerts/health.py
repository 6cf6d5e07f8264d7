"""What the tests of `check` and of `doctor` share."""

import httpx

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.client.remote import Remote
from watchbill.fold.access import Scope
from watchbill.service.keys import create_key


def verdict(rig, command="check acme"):
    """The exit code, and the kinds of the problems and of the warnings."""
    ran = rig.run(f"{command} --json")
    assert ran.json["healthy"] is (ran.code == 0)
    return ran.code, *([each["kind"] for each in ran.json[key]] for key in ("problems", "warnings"))


def watched(rig):
    rig.alter(public_url="https://wb.example")
    rig.ok("escalate --every 30d")


def over_http(rig, monkeypatch, team="acme", **options):
    """Point the command at the rig's own HTTP app, with a read key."""
    app = App(rig.service)

    def answer(request):
        url, bearer = request.url, request.headers["authorization"]
        asked = HttpRequest(
            method=request.method,
            path=url.path,
            query=url.query.decode(),
            authorization=bearer,
            body=request.content,
            origin="http://127.0.0.1:9",
        )
        reply = app.handle(asked)
        return httpx.Response(reply.status, headers=reply.headers, content=reply.body)

    transport = httpx.MockTransport(answer)
    monkeypatch.setattr(
        "watchbill.client.remote.Remote", lambda *where, **_: Remote(*where, transport=transport)
    )
    monkeypatch.setenv("WATCHBILL_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("WATCHBILL_KEY", create_key(rig.ctx, team, Scope.READ, **options)[1])
