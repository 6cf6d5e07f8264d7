"""What `doctor` finds beyond `check`: set-up that would let trouble pass unheard."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from watchbill.fold.alerts.chain import self_addressed
from watchbill.fold.alerts.health import (
    Finding,
    Health,
    Level,
    TeamSnapshot,
    health_of,
    no_roles,
    trouble_findings,
)
from watchbill.fold.alerts.heartbeat import STAND_IN_SECONDS, Source
from watchbill.fold.alerts.monitoring import MonitoringState
from watchbill.fold.alerts.reach import Reach
from watchbill.fold.inbox import addressed_role
from watchbill.fold.names import arguments, distinct, identity
from watchbill.fold.notes import Remark
from watchbill.fold.roles.config import KEYS
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.times import DAY, after, age

KEY_NOTICE_SECONDS = 7 * DAY


def diagnose(snapshot: TeamSnapshot, idle_keys: Mapping[str, Sequence[str]] = {}) -> Health:
    """What `check` finds, and set-up that would let a vacancy pass unheard. A team may be new.

    `idle_keys` has, by role, the keys whose meaning came or changed after its document was stored.
    """
    found = [
        *no_roles(snapshot, Level.WARNING),
        *trouble_findings(snapshot, ()),
        *_set_up(snapshot.watch),
    ]
    roles = {identity(role.role): role for role in snapshot.roles}
    for role in snapshot.roles:
        found += _document_findings(role, snapshot.watch, roles, idle_keys.get(role.role, ()))
    return health_of(snapshot, found)


def _set_up(watch: MonitoringState) -> Iterator[Finding]:
    def warning(kind: str, detail: str, fix: str) -> Finding:
        return Finding(level=Level.WARNING, kind=kind, detail=detail, fix=fix)

    if not watch.sinks:
        yield warning(
            "no_sinks",
            "no sink serves this team, so alerts go only to inboxes",
            "add one, as with `watchbill sinks add NAME --kind slack --url -`",
        )
    elif watch.has_links is False and watch.last(Source.SCHEDULE):
        yield warning(
            "no_links",
            "alerts have no link to act on, since the scheduled sweep has no --public-url",
            "run `watchbill serve --public-url URL`, with the address at which people reach it",
        )
    github = watch.last(Source.GITHUB)
    if github and watch.at > after(github.at, STAND_IN_SECONDS[Source.GITHUB]):
        yield warning(
            "github",
            f"the GitHub sweeper last ran {age(github.at, watch.at)} ago",
            "GitHub turns off an idle repository's schedule; run `gh workflow enable sweep.yml`",
        )
    expiry = watch.key and watch.key.expires_at
    if expiry and expiry < after(watch.at, KEY_NOTICE_SECONDS):
        yield warning(
            "key",
            f"this key expires in {age(watch.at, expiry)}",
            "make another with `watchbill keys create`",
        )


def _document_findings(
    role: RoleStatus,
    watch: MonitoringState,
    roles: Mapping[str, RoleStatus],
    idle_keys: Sequence[str],
) -> Iterator[Finding]:
    def finding(level: Level, kind: str, detail: str, option: str = "--maintainer NAME") -> Finding:
        fix = f"run `watchbill roles define {option} {arguments(role.team, role.role)}`"
        detail = f"role {role.role} {detail}"
        return Finding(level=level, kind=kind, role=role.role, detail=detail, fix=fix)

    if role.status is Status.UNKNOWN:
        return
    if not role.registered:
        yield finding(Level.UNHEALTHY, "no_document", "has no document, so it never escalates")
        return
    for gap in _chain_gaps(role, roles, Reach(watch.sinks)):
        level = Level.UNHEALTHY if gap.serious else Level.WARNING
        yield finding(level, gap.kind, gap.detail, gap.option)
    for key in idle_keys:
        detail = f"was defined before {key} had a meaning, so ignores it until it is defined again"
        if KEYS[key].format <= (role.document_format or 0):
            detail = f"keeps an earlier release's reading of {key}, which may not be what was meant"
        yield finding(Level.WARNING, "idle_key", detail, "--file DOC")
    for warning in (note.text() for note in role.notes if note.remark is Remark.DOCUMENT_FLAW):
        yield finding(Level.WARNING, "document", f"has a flawed document: {warning}", "--file DOC")


class Gap(NamedTuple):
    """A name in a role's chain whose page would reach nobody."""

    kind: str
    detail: str
    # The option of `roles define` that fixes it.
    option: str
    # Whether it is certainly a mistake.
    serious: bool = False


def _chain_gaps(role: RoleStatus, roles: Mapping[str, RoleStatus], reach: Reach) -> Iterator[Gap]:
    """`roles` is the team by each name's identity."""
    option = "--maintainer NAME"
    if role.maintainer is None:
        yield Gap("no_maintainer", "has no maintainer, so only the fallback is told", option)
    elif self_addressed(role.role, role.maintainer):
        detail = "is its own maintainer, so when it is vacant only the fallback is left to hear"
        yield Gap("self_addressed", detail, option, serious=True)
    elif found := _unreached(role.maintainer, roles, reach):
        yield Gap(found[0], f"has maintainer {role.maintainer}, {found[1]}", option)
    option = "--escalate-to NAME,..."
    for name in distinct(*role.escalate_to or ()):
        if self_addressed(role.role, name):
            detail = f"escalates to {name}, which is itself, so that step misses a vacancy"
            yield Gap("self_addressed", detail, option, serious=True)
        elif found := _unreached(name, roles, reach):
            kind, why = found
            yield Gap(kind, f"escalates to {name}, {why}", option, kind == "no_such_role")


def _unreached(name: str, roles: Mapping[str, RoleStatus], reach: Reach) -> tuple[str, str] | None:
    """For an `@ROLE`. A plain name with no sink is a finding of `check`."""
    if not (addressed := addressed_role(name)):
        return None
    if (target := roles.get(identity(addressed))) is None:
        return "no_such_role", "a role that does not exist"
    if not any(map(reach.has_sink, (name, *(target.fresh_holders or ())))):
        return "unheard", "which has no sink, nor a holder who has one"
    return None
