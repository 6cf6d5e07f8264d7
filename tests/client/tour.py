"""Every method of the client, with its result checked. It serves each backend."""

from datetime import UTC, datetime, timedelta

import pytest

from watchbill import Client, Forbidden, LeaseLost, NoAnswer, NotFound, NotGranted
from watchbill.fold.tasks import Task

DOCUMENT = "---\ntype: Role\ncheckpoint_ref: runbook#3\n---\nShip it.\n"
ROLE = "夜班 & co"


class Noting:
    def __init__(self, backend):
        self.backend, self.operations = backend, set()

    def call(self, operation, request):
        self.operations.add(operation.path)
        return self.backend.call(operation, request)


def tour(backend):
    """Returns the paths of the operations that it called."""
    noting = Noting(backend)
    ada, bo = (Client(agent=agent, backend=noting) for agent in ("ada", "Bo+1@host"))
    for part in (_leases, _messages, _mail, _questions, _files, _upkeep, _tidying):
        part(ada, bo)
    return noting.operations


def _leases(ada, bo):
    defined = ada.define("acme", ROLE, document=DOCUMENT, policy="exclusive", maintainer="maya")
    assert (defined.policy, defined.maintainer) == ("exclusive", "maya")
    with ada.hold("acme", ROLE, ttl="10m", summary="half way") as lease:
        assert (lease.claim.duties.strip(), lease.claim.checkpoint_ref) == ("Ship it.", "runbook#3")
        assert ada.verify("acme", ROLE, lease.token).agent == "ada"
        with pytest.raises(NotGranted) as refused:
            bo.claim("acme", ROLE, if_free=True)
        assert refused.value.facts["holder"] == "ada"
        offered = ada.handoff("acme", ROLE, bo.agent, "Yours.")
    with pytest.raises(LeaseLost):
        ada.verify("acme", ROLE, lease.token)

    claim = bo.claim("acme", ROLE, ttl=timedelta(minutes=20))
    assert (claim.token, claim.previous_summary) == (offered.token, "half way")
    assert claim.expires_in_seconds == 1200
    beat = bo.beat("acme", workstreams=["rollout"], engagement="session", roles=[ROLE])
    assert (beat.renewed[0].token, beat.lost) == (claim.token, ())
    assert [each.role for each in ada.beat("acme", roles=[ROLE]).lost] == [ROLE]
    assert [each.workstreams for each in ada.presence("acme")] == [(), ("rollout",)]
    assert ada.status("acme", ROLE).fresh_holders == (bo.agent,)
    assert ada.status("acme", ROLE, at=claim.expires_at + timedelta(hours=1)).reason == "lapsed"
    assert [each.status for each in ada.roles("acme")] == ["HELD"]
    assert not ada.wait("acme", ROLE, until="vacant", timeout=0).met
    assert bo.release("acme", ROLE).status == "VACANT"
    assert ada.wait("acme", ROLE, until="vacant").met

    assert ROLE in [entry.subject for entry in ada.audit("acme", since="1h")]
    events = ada.history("acme", ROLE)
    assert [event.kind for event in events[-2:]] == ["adopted", "released"]
    assert ada.board_role("acme", ROLE, events=1).events == events[-1:]
    assert ada.board_roles("acme")[0].events == len(events)
    assert 0 < ada.report("acme", since=timedelta(days=1), roles=[ROLE])[0].coverage < 1
    assert ada.timelines("acme", since="1h")[0].changes[-1][1] == "VACANT"


def _messages(ada, bo):
    name = bo.inbox_send("acme", "ada", "thanks", "Got it.").name
    assert [message.name for message in ada.inbox("acme")] == [name]
    assert bo.inbox_read("acme", name, member="ada").body == "Got it."
    assert ada.inbox_archive("acme", name).archived
    assert (len(ada.inbox("acme")), len(ada.inbox("acme", archived=True))) == (0, 1)

    assert ada.tasks_sync("acme", [Task(name="ship.md", status="active", owner="ada")]).added == 1
    assert {each.agent: each.open for each in ada.agents("acme")}["ada"] == {"active": 1}


def _mail(ada, bo):
    ada.define("acme", "desk", max_attempts=1)
    name = bo.inbox_send("acme", "@desk", "job", "Do it.").name
    with ada.hold("acme", "desk"):
        assert ada.inbox_take("acme", "desk").name == name
        assert ada.checkpoint_save("acme", "desk", "half").messages == (name,)
        assert ada.inbox_return("acme", "desk", name, failed=True).state == "set_aside"
        assert ada.inbox_retry("acme", "desk", name).state == "waiting"
        assert ada.inbox_take("acme", "desk").checkpoint.text == "half"
        assert ada.inbox_done("acme", "desk", name).done
        assert ada.inbox_collect("acme", "desk", name).met
    assert [each.text for each in bo.checkpoints("acme", "desk")] == ["half"]
    ada.delete("acme", "desk")


def _questions(ada, bo):
    ada.claim("acme", ROLE)
    with pytest.raises(NoAnswer):
        ada.ask("acme", ROLE, "Ship it?", options=["yes", "no"], wait=0.01)
    [asked] = bo.questions("acme")
    with pytest.raises(Forbidden):
        ada.answer("acme", ROLE, "yes")
    assert ada.questions_withdraw("acme", ROLE).state == "withdrawn"
    with pytest.raises(NoAnswer, match="withdrawn"):
        ada.questions_collect("acme", ROLE, asked.id)
    ada.release("acme", ROLE)
    ada.sweep("acme")


def _files(ada, bo):
    ada.file_upload("acme", "roles/scribe.md", DOCUMENT)
    assert ada.file("acme", "roles/scribe.md").text == DOCUMENT
    assert "scribe.md" in [entry.name for entry in ada.files("acme", "roles")]
    ada.file_delete("acme", "roles/scribe.md")
    with pytest.raises(NotFound):
        ada.file("acme", "roles/scribe.md")

    pieces = [row.piece for row in ada.export("acme")]
    results = ada.import_("acme", pieces, dry_run=True).results
    assert pieces and len(results) == len(pieces)
    assert {each.fate for each in results} <= {"unchanged", "kept"}


def _upkeep(ada, bo):
    until = datetime(2999, 1, 1, tzinfo=UTC)
    assert ada.park("acme", ROLE, until).dormant_until == until
    assert ada.unpark("acme", ROLE).status == "VACANT"
    bo.claim("acme", ROLE)
    assert ada.evict("acme", ROLE, bo.agent).reason == "evicted"
    assert ada.repair("acme", ROLE).status == "VACANT"
    ada.define("acme", ROLE, sla_hours=1e-9)
    due = [each.role for each in ada.sweep("acme", dry_run=True).escalated]
    # `serve` escalates a role the moment it is due, so it may have come first.
    assert due == [ROLE] or "escalated" in [each.kind for each in ada.history("acme", ROLE)]
    ada.sweep("acme")
    assert [(each.role, each.paged) for each in ada.alerts("acme")] == [(ROLE, ("maya",))]
    ack = ada.alerts_ack("acme", ROLE, for_="30m", note="Looking.").incidents[0].ack
    assert (ack.by, ack.note, ack.until - ack.at) == ("ada", "Looking.", timedelta(minutes=30))
    assert ada.alerts_unack("acme", ROLE).incidents[0].ack is None
    assert ada.alerts_ack_many("acme", {ROLE: None}).incidents[0].ack.by == "ada"
    assert ada.teams_park("acme", for_=timedelta(hours=2)).roles == 1
    assert ada.status("acme", ROLE).status == "DORMANT"
    assert ada.teams_unpark("acme").until is None
    # A stack's status function hears of the email sink only with the first scheduled sweep.
    plain, checked = ada.watch("acme").sinks, ada.watch_secrets("acme").sinks
    assert plain in (checked, tuple(each for each in checked if each.name != "alert-email"))
    assert not [each for each in ada.board_secrets("acme").findings if each.role]
    assert ada.backlogs("acme") == []
    assert not [each for each in ada.board_alerting("acme").findings if each.role]
    assert ada.delete("acme", ROLE).deleted


def _tidying(ada, bo):
    assert [(each.team, each.agents) for each in ada.teams()] == [("acme", 2)]
    assert ada.presence_forget("acme", bo.agent).agent == bo.agent
    assert ada.prune("acme", timedelta(days=1)).events == 0
    assert ada.teams_delete("acme").records
    assert ada.presence("acme") == []
