"""A made-up team, whose week is produced by the real operations on a stepped clock."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from watchbill.fold.errors import LeaseLost, NotGranted
from watchbill.fold.presence import ActivityState
from watchbill.fold.times import iso
from watchbill.operations import catalog
from watchbill.operations.base import Operation, ReplyT
from watchbill.repository.context import Context
from watchbill.service.deployment import open_store
from watchbill.service.dispatch import Service

TEAM = "harbor"
# The script counts in hours from its start, and the demo opens at hour 170.
OPENS, FOREVER = 170, float("inf")


@dataclass(frozen=True)
class Shift:
    """The agent refreshes its claim until `end`, and then releases, hands off or falls silent."""

    role: str
    agent: str
    start: int
    end: float
    summary: str
    then: str = "release"


# The role, its policy, its SLA in hours, its maintainer and its duties.
ROLES = (
    ("backup-checker", "shared", 12, "ops-lead", "Restore last night's backup, and query it."),
    ("deploy-lock", "exclusive", 72, "ops-lead", "Hold this during a production deploy."),
    ("docs-gardener", "shared", 24, "eng-lead", "Mend broken links and stale examples."),
    ("nightly-audit", "exclusive", 2, "ops-lead", "Check the day's access logs."),
    ("on-call", "exclusive", 2, "ops-lead", "Answer pages. Hand off with a note of open ones."),
    ("release-captain", "exclusive", 4, "eng-lead", "Cut the release, and write its notes."),
    ("reviewer", "shared", 6, "eng-lead", "Review each pull request within two hours."),
    ("security-watch", "shared", 8, "ops-lead", "Read advisories against the lock files."),
    ("support-triage", "exclusive", 3, "support-lead", "Label and route each new ticket."),
)
CHAIN = 'escalate_to: ["@on-call", eng-lead]\nescalate_after: 30m\n'
MORE_KEYS = {
    "backup-checker": CHAIN,
    "nightly-audit": 'schedule: "0 2 * * *"\n',
    "release-captain": CHAIN,
    "support-triage": "max_attempts: 1\n",
}
# The other roles are defined at the start.
DEFINED_AT = {"security-watch": 60}
SHIFTS = (
    Shift("backup-checker", "heron", 0, 38, "restoring the orders database", "silence"),
    Shift("backup-checker", "heron", 61, 139, "restoring the orders database", "silence"),
    *(
        Shift("deploy-lock", "ci-runner", hour, hour + 2, "deploying main")
        for hour in (9, 15, 33, 40, 57, 62, 81, 86, 105, 153, 158, 165)
    ),
    Shift("docs-gardener", "wren", 0, 70, "checking the API examples"),
    Shift("docs-gardener", "wren", 88, 120, "checking the API examples"),
    Shift("on-call", "osprey", 0, 56, "no open pages", "kestrel"),
    Shift("on-call", "kestrel", 56, 112, "watching queue depth", "osprey"),
    Shift("on-call", "osprey", 112, FOREVER, "one open page: slow checkout"),
    Shift("release-captain", "plover", 0, 45, "cutting 4.11", "silence"),
    Shift("release-captain", "tern", 58, FOREVER, "cutting 4.12"),
    Shift("release-captain", "plover", 96, 100, "resuming 4.11"),
    Shift("release-captain", "plover", 166, FOREVER, "resuming 4.11"),
    Shift("reviewer", "kestrel", 0, FOREVER, "reviewing the billing migration"),
    Shift("reviewer", "wren", 30, FOREVER, "reviewing search ranking"),
    Shift("security-watch", "petrel", 62, FOREVER, "reading today's advisories"),
    Shift("support-triage", "sandpiper", 0, 75, "4 tickets waiting", "silence"),
    Shift("support-triage", "sandpiper", 84, 131, "9 tickets waiting"),
    Shift("support-triage", "sandpiper", 133, FOREVER, "routing tickets"),
)
# What agents report of their shifts from the last hour on.
ACTIVITIES: dict[str, dict[str, str]] = {
    "kestrel": {"activity": ActivityState.WORKING},
    "petrel": {"activity": ActivityState.LIMITED, "reason": "the model's quota is spent"},
}
# The role, when it is parked, and until when.
PARKS = (("docs-gardener", 120, OPENS + 72),)
# The role, when its incident is acknowledged, by whom, and their note.
ACKS = (
    ("backup-checker", 52, "ops-lead", "its disk is full"),
    ("support-triage", 79, "support-lead", "restarting it"),
    ("backup-checker", OPENS - 1, "osprey", "restarting heron on a new host"),
)
# The role, the sender and the text of the mail that comes in the last hour.
MAIL = (
    ("reviewer", "tern", "Review pull request 812, the billing migration."),
    ("reviewer", "tern", "Review pull request 815, which drops the old orders index."),
    ("reviewer", "petrel", "Review pull request 816, an update of the TLS library."),
    ("support-triage", "osprey", "Route ticket 4471, which has a 90 MB attachment."),
)
CHECKPOINT = "Pull request 812: the schema and the backfill are read. The rollback is next."
QUESTION = "Pull request 809 deletes 40,000 stale search documents. May I approve it?"


class Demo:
    """It has a store of its own in `folder`, and no way to reach a sink."""

    def __init__(self, folder: Path, now: datetime | None = None) -> None:
        store = open_store(folder)
        self.service = Service(Context(store=store, send=lambda sink, alerts: None))
        self._start = (now or datetime.now(UTC)) - timedelta(hours=OPENS)
        with store.transaction():
            for hour in range(OPENS):
                self._act(hour)
        self.carry_on()

    def carry_on(self) -> None:
        """The agents who are still at work refresh their leases, so the demo does not go stale."""
        _work(self.service, OPENS)

    def _act(self, hour: int) -> None:
        at = self._start + timedelta(hours=hour)
        service = Service(replace(self.service.context, clock=lambda: at, threads=False))
        for role, policy, sla_hours, maintainer, duties in ROLES:
            if DEFINED_AT.get(role, 0) == hour:
                keys = f"policy: {policy}\nsla_hours: {sla_hours}\nmaintainer: {maintainer}\n"
                document = f"---\ntype: Role\n{keys}{MORE_KEYS.get(role, '')}---\n{duties}\n"
                _call(service, catalog.DEFINE, role=role, document=document)
        for shift in SHIFTS:
            if shift.end == hour:
                _end(service, shift)
        for role, start, end in PARKS:
            if start == hour:
                until = iso(self._start + timedelta(hours=end))
                _call(service, catalog.PARK, role=role, until=until)
        if at.astimezone(UTC).hour == 2:
            run = Shift("nightly-audit", "owl", hour, hour, "reading the access logs")
            _carry_out(service, run, hour)
            _end(service, run)
        for role, start, agent, note in ACKS:
            if start == hour:
                _call(service, catalog.ACK, role=role, agent=agent, note=note)
        _work(service, hour)
        if hour == OPENS - 1:
            _last_hour(service)
        _call(service, catalog.SWEEP, team=None)


def _call(service: Service, operation: Operation[Any, ReplyT], **fields: object) -> ReplyT:
    return service.call(operation, operation.request(**{"team": TEAM, **fields}))


def _work(service: Service, hour: int) -> None:
    for shift in SHIFTS:
        if shift.start <= hour < shift.end:
            _carry_out(service, shift, hour)


def _carry_out(service: Service, shift: Shift, hour: int) -> None:
    who = {"agent": shift.agent, "summary": shift.summary}
    # The script has an agent contend, and a visitor may take over any role.
    with suppress(NotGranted, LeaseLost):
        _call(service, catalog.CLAIM, role=shift.role, **who)
    doing = ACTIVITIES.get(shift.agent, {}) if hour >= OPENS - 1 else {}
    _call(service, catalog.BEAT, roles=(shift.role,) if doing else (), **who, **doing)


def _last_hour(service: Service) -> None:
    """One message is under way with a checkpoint, one is set aside, and an agent asks."""
    for role, sender, body in MAIL:
        _call(service, catalog.SEND, sender=sender, to=f"@{role}", body=body)
    _call(service, catalog.TAKE, role="reviewer", agent="kestrel")
    _call(service, catalog.SAVE_CHECKPOINT, role="reviewer", agent="kestrel", text=CHECKPOINT)
    options = ("Approve it", "Hold it")
    _call(service, catalog.ASK, role="reviewer", agent="wren", text=QUESTION, options=options)
    who = {"role": "support-triage", "agent": "sandpiper"}
    name, reason = _call(service, catalog.TAKE, **who).name, "the attachment is too large to read"
    _call(service, catalog.RETURN, **who, name=name, failed=True, reason=reason)


def _end(service: Service, shift: Shift) -> None:
    if shift.then == "release":
        _call(service, catalog.RELEASE, role=shift.role, agent=shift.agent)
    elif shift.then != "silence":
        _call(service, catalog.HANDOFF, role=shift.role, agent=shift.agent, to=shift.then)
