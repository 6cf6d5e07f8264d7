"""Every operation, on each of its paths through the store, as plain HTTP calls."""

import time
from base64 import urlsafe_b64encode
from uuid import uuid4

from msgspec import msgpack
from msgspec.structs import fields as fields_of

from watchbill.fold.limits import CHECKPOINTS_KEPT
from watchbill.operations.catalog import BY_PATH

TEAM = "tour"


class Stopped(AssertionError):
    """A call did not give what it should."""


class Tour:
    def __init__(self, stack, http, other_key):
        self.stack, self.http, self.other_key = stack, http, other_key
        self.urls = http.get("/v1/endpoints").json()
        self.visited = set()

    def call(self, name, /, status=200, headers=None, **fields):
        operation = BY_PATH[f"/v1/{name}"]
        usual = {"team": TEAM, "request_id": uuid4().hex}
        fields |= {k: v for k, v in usual.items() if k in operation.request.__struct_fields__}
        carried = {"params" if operation.method == "GET" else "json": fields}
        url = self.urls[operation.function] + operation.path
        response = self.http.request(operation.method, url, headers=headers, **carried)
        # Some replies succeed and carry a refused read as a warning.
        if response.status_code != status or "AccessDenied" in response.text:
            raise Stopped(f"{name}: {response.status_code} {response.text}")
        self.visited.add(operation.path)
        return response.json()

    def writes(self):
        self.leases()
        self.queue()
        self.messages()
        self.work()
        self.questions()
        self.files()
        self.administration()
        self.alerts()
        self.tidying()

    def leases(self):
        self.call("define", role="reviewer", policy="exclusive", maintainer="maya")
        self.call("claim", role="reviewer", agent="ada")
        self.call("claim", role="reviewer", agent="bo", status=409)
        self.call("release", role="reviewer", agent="bo")
        self.call("release", role="never-used", agent="bo", status=404)
        self.call("handoff", role="reviewer", agent="ada", to="cy")
        self.call("claim", role="reviewer", agent="cy")
        self.call("define", role="job", policy="exclusive")
        held = {"role": "job", "agent": "ada", "session": "one"}
        token = self.call("claim", **held, supervised=True, request_id="claim")["token"]
        self.call("claim", role="job", agent="bo", status=409)
        self.call("finish", **held, token=token, claim_id="claim")
        # Like `finish`, a release tells a contender who is left that the role is free.
        self.call("claim", role="job", agent="bo")
        self.call("claim", role="job", agent="cy", status=409)
        self.call("release", role="job", agent="bo")
        if not all(self.call("inbox", member=member) for member in ("bo", "cy")):
            raise Stopped("release: a contender was not told")
        self.call("repair", role="job")
        self.call("status", role="reviewer")
        self.call("roles")

        # A renewal that finds another's lease lapsed stores that event too.
        self.call("claim", role="helper", agent="ada")
        self.call("claim", role="helper", agent="bo", ttl_seconds=0.001)
        time.sleep(0.002)
        self.call("beat", agent="ada", roles=["helper", "never-used"])

        # Whoever finds that a hold has vanished reads whether the service was down.
        self.call("define", role="helper")
        brief = {"role": "helper", "agent": "bo", "supervised": True, "ttl_seconds": 0.001}
        for name, fields in ("beat", {"roles": ["helper"]}), ("release", {"role": "helper"}):
            for session in "one", "two":
                self.call("claim", **brief, session=session)
                time.sleep(0.002)
            self.call(name, agent="ada", **fields)
        self.call("delete", role="helper")

    def queue(self):
        self.call("define", role="seat", policy="exclusive")
        token = self.call("claim", role="seat", agent="ada")["token"]
        first, second = ({"role": "seat", "agent": name, "session": name} for name in ("bo", "cy"))
        for position, waiter in enumerate((first, second), 1):
            refusal = self.call("claim", **waiter, wait_seconds=25, status=409)
            # A stack keeps no request, so it must say when to ask again.
            if refusal.get("position") != position or not refusal["retry_after_seconds"]:
                raise Stopped(f"claim: {refusal}")
        self.call("release", **second)
        self.call("release", role="seat", agent="ada")
        if not self.call("wait", until="lost", role="seat", token=token)["met"]:
            raise Stopped("wait: the tenure was not lost")
        self.call("claim", **first, wait_seconds=25)
        self.call("wait", until="mail", member="bo")
        self.call("wait", until="held", role="sear", status=404)
        self.call("release", **first)

    def alerts(self):
        self.call("define", role="dead", sla_hours=1e-9)
        self.call("sweep")
        self.call("alerts/ack", role="dead", agent="maya", request_id="ack")
        self.call("alerts/unack", role="dead", agent="maya")
        if self.call("alerts/ack-many", alerts=[{"role": "dead"}], agent="maya")["refused"]:
            raise Stopped("alerts/ack-many: a role was refused")
        self.call("alerts")
        self.call("teams/park", for_seconds=60, request_id="park")
        self.call("teams/unpark", request_id="unpark")
        self.call("delete", role="dead")
        # The acknowledgement of a role that cannot be read is kept apart from it.
        self.damage("garbled")
        self.call("sweep")
        self.call("alerts/ack", role="garbled", agent="maya")
        self.call("repair", role="garbled")
        self.call("sweep")
        if not any(each["ended_at"] for each in self.call("alerts", since="1h")):
            raise Stopped("alerts: no past incident")
        # A link whose incident is not open is looked for among those that are over.
        token = urlsafe_b64encode(msgpack.encode([TEAM, "dead", "maya", b"old"])).decode()
        shown = self.http.get(self.urls["status"] + "/ack", params={"token": token})
        posted = self.http.post(self.urls["admin"] + "/ack", data={"token": token})
        if (shown.status_code, posted.status_code) != (404, 404):
            raise Stopped(f"an old link: {shown.status_code} and {posted.status_code}")

    def tidying(self):
        self.call("beat", agent="gone")
        self.call("presence/forget", agent="gone")
        self.call("define", role="last", sla_hours=1e-9)
        self.call("sweep")
        self.call("claim", role="kept", agent="ada")
        self.call("teams/park", for_seconds=60)
        # An import into an emptied team writes every kind of record that is exported.
        pieces = [row["piece"] for row in self.call("export")]
        self.until_done("teams/delete")
        self.call("import", pieces=pieces)
        self.call("sweep")
        self.until_done("prune", older_than_seconds=0.001)
        self.until_done("teams/delete")
        if self.call("roles"):
            raise Stopped("teams/delete: roles are left")

    def until_done(self, name, **fields):
        reply = self.call(name, **fields)
        while reply["cursor"]:
            reply = self.call(name, **fields, cursor=reply["cursor"])

    def messages(self):
        for to in ("@reviewer", "*", "cy"):
            sent = self.call("inbox/send", sender="ada", to=to, topic="hello", body="Hello")
        self.call("inbox/archive", member="cy", name=sent["name"])
        # A long broadcast has its text stored apart, and a briefing reads that too.
        long = self.call("inbox/send", sender="bo", to="*", topic="long", body="Hello. " * 500)
        self.call("claim", role="reader", agent="ada")
        self.call("inbox/archive", member="ada", name=long["name"])
        sent = self.call("inbox/send", sender="bo", to="@reader", topic="role", body="Hello")
        self.call("inbox/archive", member="ada", name=sent["name"])

    def work(self):
        self.call("define", role="desk", min_holders=0, max_attempts=1)
        holder = {"role": "desk", "agent": "ada"}
        jobs = [
            self.call("inbox/send", sender="bo", to="@desk", body=job)["name"] for job in "abcd"
        ]
        self.call("claim", **holder)
        self.call("inbox/take", **holder)
        # The last of these drops the first.
        for step in range(CHECKPOINTS_KEPT + 1):
            self.call("checkpoint/save", **holder, text=f"Step {step}")
        self.call("handoff", **holder, to="cy")
        holder["agent"] = "cy"
        self.call("claim", **holder)
        if not self.call("inbox/take", **holder)["checkpoint"]:
            raise Stopped("inbox/take: the checkpoint did not go with the message")
        self.call("inbox/done", **holder, name=jobs[0], reply="Done")
        if not self.call("wait", until="reply", role="desk", name=jobs[0])["reply"]:
            raise Stopped("wait: there is no reply")
        self.call("inbox/collect", role="desk", name=jobs[0], agent="bo")
        for name in jobs[1:]:
            self.call("inbox/take", **holder)
            self.call("inbox/return", **holder, name=name, failed=True)
        self.call("inbox/take", **holder, status=409)
        self.call("inbox/retry", role="desk", name=jobs[1])
        self.call("inbox/archive", member="cy", name=jobs[2])
        self.call("inbox", member="cy")
        self.call("checkpoints", role="desk")
        self.call("beat", agent="cy", roles=["desk"], activity="blocked")
        self.call("repair", role="desk")
        self.call("define", role="gone")
        self.call("claim", role="gone", agent="ada")
        self.call("checkpoint/save", role="gone", agent="ada", text="Soon deleted")
        self.call("delete", role="gone")

    def questions(self):
        holder = {"role": "asker", "agent": "ada"}
        self.call("define", role="asker", maintainer="maya")
        self.call("claim", **holder)
        self.call("checkpoint/save", **holder, text="About to ask")
        first, second = (self.call("ask", **holder, text=text)["id"] for text in ("Go?", "Now?"))
        if [each["paged"] for each in self.call("status", role="asker")["incidents"]] != [
            ["maya"]
        ] * 2:
            raise Stopped("ask: nobody was paged")
        self.call("questions/withdraw", **holder, question=second)
        answer = {"role": "asker", "agent": "maya", "text": "yes", "question": first}
        self.call("answer", **answer, status=403)
        self.call("answer", **answer, headers={"authorization": f"Bearer {self.other_key}"})
        if not self.call("wait", until="answer", role="asker", question=first)["met"]:
            raise Stopped("wait: there is no answer")
        self.call("questions/collect", **holder, question=first)
        self.call("delete", role="asker")

    def files(self):
        self.call("tasks/sync", tasks=[{"name": f"{n}.md", "status": "active"} for n in "abc"])
        self.call("tasks/sync", remove=["a.md"])
        self.call("file/upload", path="roles/scribe.md", text="---\ntype: Role\n---\nTake notes.")
        assert "roles define" in [entry["action"] for entry in self.call("audit")]
        pieces = [row["piece"] for row in self.call("export")]
        self.call("file/delete", path="task/b.md")
        self.call("import", pieces=pieces)

    def administration(self):
        self.call("park", role="reviewer", until="2999-01-01")
        self.call("unpark", role="reviewer")
        self.call("evict", role="reviewer", agent="cy")
        self.call("delete", role="reviewer")

    def sweeps(self):
        self.call("define", role="pager", sla_hours=0.000001, maintainer="maya")
        self.call("claim", role="pager", agent="ada", ttl_seconds=0.001)
        time.sleep(0.005)
        if self.call("sweep")["degraded"]:
            raise Stopped("sweep: degraded")
        self.call("define", role="pager", sla_hours=24)

        self.damage("broken")
        try:
            swept = self.stack.scheduled_sweep()
        except AssertionError as error:
            raise Stopped(f"scheduled sweep: {error}") from None
        if "AccessDenied" in str(swept) or swept["undelivered"] or not swept["delivered"]:
            raise Stopped(f"scheduled sweep: {swept}")
        self.call("delete", role="broken")

    def reads(self):
        self.call("define", role="scribe")
        token = self.call("claim", role="scribe", agent="ada")["token"]
        name = self.call("inbox/send", sender="bo", to="ada", topic="hi", body="Hi")["name"]
        known = {"team": TEAM, "role": "scribe", "path": "roles/scribe.md", "member": "ada"}
        known |= {"token": token, "name": name, "until": "held"}
        for path, operation in BY_PATH.items():
            if operation.method == "GET":
                needed = [each.name for each in fields_of(operation.request) if each.required]
                needed += ["role"] if path == "/v1/wait" else []
                self.call(path.removeprefix("/v1/"), **{each: known[each] for each in needed})

    def tools(self):
        """Every MCP tool once."""
        unused = {each["name"] for each in self.rpc("tools/list")["tools"]}

        def use(tool, **arguments):
            result = self.rpc("tools/call", name=tool, arguments={"agent": "ada"} | arguments)
            if result.get("isError") or "AccessDenied" in str(result):
                raise Stopped(f"{tool}: {result}")
            unused.discard(tool)
            return result["structuredContent"]

        self.call("define", role="tooled", max_attempts=1, maintainer="maya")
        held = {"role": "tooled", "tenure": use("claim", role="tooled")["tenure"]}
        name = use("send", to="@tooled", topic="job", body="Do it", seconds=0.001)["name"]
        use("take", **held)
        use("save_checkpoint", **held, text="Begun")
        use("return", **held, name=name, failed=True)
        use("retry", **held, name=name)
        use("take", **held)
        use("done", **held, name=name, reply="Done")
        first, second = (use("ask", **held, text=text, seconds=0)["id"] for text in ("Go?", "Now?"))
        use("withdraw", **held, question=second)
        answer = {"role": "tooled", "agent": "maya", "text": "yes", "question": first}
        self.call("answer", **answer, headers={"authorization": f"Bearer {self.other_key}"})
        use("wait", **held, until="answer", name=first)
        reply = use("wait", until="mail")["messages"][0]["name"]
        use("inbox", name=reply)
        use("archive", name=reply)
        for tool in ("beat", "status", "roster", "inbox", "alerts"):
            use(tool)
        for tool in ("status", "checkpoints", "release"):
            use(tool, **held)
        use("handoff", role="tooled", tenure=use("claim", role="tooled")["tenure"], to="cy")
        self.call("define", role="untooled", sla_hours=1e-9)
        self.call("sweep")
        use("acknowledge", role="untooled")
        assert not unused, "add these tools to tests/stack/tour.py"

    def rpc(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        response = self.http.post(self.urls["mcp"] + "/mcp", json=message)
        if response.status_code != 200 or "result" not in response.json():
            raise Stopped(f"{method}: {response.status_code} {response.text}")
        return response.json()["result"]

    def damage(self, role):
        text = {"pk": f"role#{TEAM}", "sk": role, "version": "1", "queue": "role"}
        item = {name: {"S": value} for name, value in text.items()}
        item |= {"due": {"N": "0"}, "format": {"N": "1"}, "body": {"B": b"?"}}
        self.stack.aws("dynamodb").put_item(TableName=self.stack.table, Item=item)
