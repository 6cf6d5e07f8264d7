"""Records a store of the current format, once, when that format is released.

Usage: python -m tests.formats.record [--again]

`--again` replaces the recording of a format that is not released yet.
"""

import base64
import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from tests.support.isolation import isolate
from tests.support.ministack import running_ministack
from tests.support.stores import new_table
from tests.support.world import World
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import NotGranted
from watchbill.operations.catalog import CLAIM, DELETE, FINISH
from watchbill.store.protocol import FORMAT
from watchbill.store.sqlite import SqliteStore

PAGER = """---
type: Role
policy: exclusive  # one at a time
sla_hours: 2
maintainer: ash
checkpoint_ref: notes/pager.json
---
Answer the pager.
"""
DESK = """---
type: Role
sla_hours: 1m
maintainer: ash
escalate_to: [deputy, "@pager"]
escalate_after: 5m
repeat_after: never
runbook: https://example.com/desk
severity: error
active_hours: Mon-Fri 09:00-17:00 Europe/Berlin
---
"""
TASK = "---\ntype: Task\ntitle: Fix the build\nstatus: active\nowner: ann\nassignee: Zoë\n---\n"
QUESTIONS = [
    "roles list acme",
    *(f"roles history acme {role}" for role in ("pager", "値班", "seasonal", "retired", "torn")),
    "roles status acme backup",
    "roles history acme backup",
    "roles status acme crew",
    "alerts list acme",
    "alerts list acme --since 2031-01-01",
    "roles history acme desk",
    "roles list away",
    "presence show acme",
    "agents acme",
    "inbox list acme ash",
    "inbox list acme ash --archived",
    "inbox list acme @pager",
    "file download team/acme/roles/pager.md -",
    "file download team/acme/roles/seasonal/revisions/1.md -",
    "file download team/acme/roles/値班/escalations/2031-03-02.md -",
    "file download team/acme/task/fix.md -",
    "report acme",
    "inbox list acme Zoë",
    "teams list",
    "audit acme",
    "audit closed",
    "report pruned",
    "keys list",
    "sinks list",
    "check acme",
    "roles status jobs worker",
    "inbox list jobs @worker",
    "inbox list jobs @worker --archived",
    "checkpoint list jobs worker",
    "questions list jobs",
    "questions list jobs --closed",
]


def live(world, scratch):
    """A few hours of a team that uses every kind of record. Returns an agent key."""
    world.alter(send=lambda sink, _: Refusal("answered 404", permanent=sink.name == "gone"))
    for sink in ("down --team acme", "gone --maintainer ash"):
        world.ok(f"sinks add {sink} --kind slack --url http://127.0.0.1:9/hook")
    world.ok("roles define acme pager --file -", PAGER.encode())
    for role in ("値班", "seasonal", "retired"):
        world.ok(f"roles define acme {role} --sla-hours 1 --maintainer ash")
    world.ok("file upload - team/acme/roles/値班/escalations/2031-03-02.md", b"By hand.\n")
    world.ok("roles define acme desk --file -", DESK.encode())
    world.ok("roles define away cook")
    world.ok("teams park away --for 30d")
    world.ok("file upload - team/acme/task/fix.md", TASK.encode())
    torn = scratch / "team/acme/roles/torn/leases/ann.md"
    torn.parent.mkdir(parents=True)
    torn.write_text("---\ntype: Lea")
    (scratch / "team/acme/task").mkdir()
    (scratch / "team/acme/task/imported.md").write_text(TASK)
    assert world.run(["import", scratch]).code == 3
    world.ok("roles define pruned clerk --sla-hours 999")
    world.ok("roles claim pruned clerk --agent ann")
    world.ok("roles claim acme 値班 --agent Zoë --ttl 1m -s 'first shift'")
    world.ok("roles claim acme pager --agent bob")
    world.wait("90m")
    world.ok("prune pruned --older-than 1h")
    world.ok("roles define acme backup --policy exclusive --alert-after-failures 1")
    run = {"role": "backup", "agent": "cron", "session": "run"}
    token = world.call(CLAIM, **run, supervised=True, request_id="spent").token
    world.call(FINISH, **run, token=token, claim_id="spent", failure="exited", exit_code=1)
    world.call(CLAIM, **run, supervised=True)
    world.ok("roles evict acme backup --agent cron")
    world.ok("roles define acme crew --max-holders 2 --min-holders 2 --sla-hours 1m")
    assert world.run("escalate --every 1m").code == 3
    world.ok("roles claim acme desk --agent dee --ttl 1s")
    assert world.run("escalate --every 1m").code == 3
    world.wait("2m")
    world.ok("roles claim acme 値班 --agent Zoë --ttl 1m")
    world.ok("roles claim acme crew --agent dee")
    assert world.run("escalate --every 1m").code == 3
    world.ok("alerts ack acme desk --agent ash --for 2h -m 'Restarting it.'")
    world.ok("roles park acme seasonal --until 2031-09-01")
    world.call(DELETE, role="retired", request_id="leaves-a-receipt")
    world.ok("roles handoff acme pager --agent bob --to ann -m 'Disk alarm is open.'")
    for session in ("displaced", "current"):
        with patch.dict(os.environ, WATCHBILL_SESSION=session):
            world.ok("roles claim acme pager --agent ann -s 'on the disk alarm'")
    assert world.run("roles claim acme pager --agent cy").code == 4
    with suppress(NotGranted):
        world.call(
            CLAIM, role="pager", agent="dee", session="line", wait_seconds=20, request_id="w"
        )
    world.ok("presence beat acme --agent Zoë -w web -w billing --engagement session")
    world.ok("presence beat acme --agent ZOË -s 'on the basket page'")
    world.ok("inbox send acme --agent ash --to @pager --topic disk 'Which disk?'")
    world.ok("inbox archive acme ash 20310303-103000_watchbill_role-vacant-retired.md")
    world.ok(f"inbox send acme --agent ash --to '*' --topic long '{'All hands. ' * 200}'")
    world.ok("roles define jobs worker --min-holders 0 --max-attempts 1 --respond-within 1h")
    world.ok("roles claim jobs worker --agent dee")
    for job, outcome in (("bad", "return --failed"), ("good", "done --reply ok"), ("slow", None)):
        name = world.ok(f"inbox send jobs --agent ash --to @worker {job} --json").json["name"]
        world.ok("inbox take jobs worker --agent dee")
        world.ok("checkpoint save jobs worker - --agent dee", f"Began {job}.".encode())
        if outcome:
            world.ok(f"inbox {outcome} jobs worker {name} --agent dee")
    world.ok("ask jobs worker 'Skip it?' --option yes --option no --agent dee")
    world.ok("answer jobs worker no --agent ash")
    world.ok("ask jobs worker 'Which branch?' --agent dee")
    world.ok("presence beat jobs --agent dee --role worker --activity blocked -m 'a review'")
    world.ok("roles define jobs nightly --schedule '0 2 * * 1-5' --timezone Europe/Berlin")
    world.ok("roles claim jobs nightly --agent dee")
    world.ok("roles release jobs nightly --agent dee --failed -m 'no space left'")
    world.ok("roles define closed clerk --policy exclusive")
    world.call(CLAIM, team="closed", role="clerk", agent="cron", session="run", supervised=True)
    world.ok("teams delete closed --yes")
    world.ok(["keys", "revoke", world.ok("keys create acme --scope read --json").json["id"]])
    return world.ok("keys create acme --scope agent --agent 'ann*' --expires 999d --json").json[
        "key"
    ]


def record(store, folder, scratch):
    world = World(store, folder)
    key = live(world, scratch)
    answers = {question: world.run(f"{question} --json").json for question in QUESTIONS}
    if isinstance(store, SqliteStore):
        for team in ("acme", "jobs"):
            world.ok(["export", team, folder.with_name("export")])
    facts = {"now": world.now.isoformat(), "key": key, "answers": answers}
    (folder / "facts.json").write_text(json.dumps(facts, ensure_ascii=False, indent=1) + "\n")


def main():
    folder = Path(__file__).with_name(str(FORMAT))
    if sys.argv[1:] == ["--again"]:
        shutil.rmtree(folder)
    if folder.exists():
        sys.exit(f"Format {FORMAT} is recorded, and users have stores like it. Leave it as it is.")
    isolate()
    with tempfile.TemporaryDirectory() as name, running_ministack() as endpoint:
        os.environ.update(WATCHBILL_HOME=name, AWS_ENDPOINT_URL=endpoint)
        local = SqliteStore(folder / "sqlite" / "watchbill.db")
        record(local, folder / "sqlite", Path(name, "a"))
        local.close()
        (folder / "sqlite" / "watchbill.db-lock").unlink()
        table = new_table()
        record(table, folder / "dynamodb", Path(name, "b"))
        with (folder / "dynamodb" / "items.jsonl").open("w") as file:
            for item in table.client.scan(TableName=table.table)["Items"]:
                print(json.dumps(item, default=lambda b: base64.b64encode(b).decode()), file=file)


if __name__ == "__main__":
    main()
