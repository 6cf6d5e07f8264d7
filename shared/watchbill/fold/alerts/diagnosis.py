"""What `doctor` finds beyond `check`: set-up that would let trouble pass unheard."""

from collections.abc import Iterator, Mapping, Sequence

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
from watchbill.fold.alerts.sinks import Reach
from watchbill.fold.inbox import addressed_role
from watchbill.fold.names import arguments, distinct, identity
from watchbill.fold.notes import Remark
from watchbill.fold.roles.config import KEYS
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.times import DAY, after, age

KEY_NOTICE_SECONDS = 7 * DAY


def diagnose(
    snapshot: TeamSnapshot,
    idle_keys: Mapping[str, Sequence[str]] = {},
    local: Sequence[Finding] = (),
) -> Health:
    """What `check` finds, and set-up that would let a vacancy pass unheard. A team may be new.

    `idle_keys` has, by role, the keys whose meaning came or changed after its document was stored.
    `local` is what the caller has found on its own machine.
    """
    found = [
        *no_roles(snapshot, Level.WARNING),
        *trouble_findings(snapshot, ()),
        *_set_up(snapshot.watch),
    ]
    roles = {identity(role.role): role for role in snapshot.roles if role.exists}
    for role in snapshot.roles:
        found += _document_findings(role, snapshot.watch, roles, idle_keys.get(role.role, ()))
    return health_of(snapshot.team, snapshot.watch.at, len(roles), [*found, *local])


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

    if role.status is Status.UNKNOWN or not role.exists:
        return
    if not role.registered:
        yield finding(Level.UNHEALTHY, "no_document", "has no document, so it never escalates")
        return
    reach = Reach(watch.sinks)
    if role.maintainer is None:
        detail = "has no maintainer, so only the fallback is told"
        yield finding(Level.WARNING, "no_maintainer", detail)
    elif self_addressed(role.role, role.maintainer):
        detail = "is its own maintainer, so when it is vacant only the fallback is left to hear"
        yield finding(Level.UNHEALTHY, "self_addressed", detail)
    elif found := _unreached(role.maintainer, roles, reach):
        yield finding(Level.WARNING, found[0], f"has maintainer {role.maintainer}, {found[1]}")
    option = "--escalate-to NAME,..."
    for name in distinct(*role.escalate_to or ()):
        if self_addressed(role.role, name):
            detail = f"escalates to {name}, which is itself, so that step misses a vacancy"
            yield finding(Level.UNHEALTHY, "self_addressed", detail, option)
        elif found := _unreached(name, roles, reach):
            level = Level.UNHEALTHY if found[0] == "no_such_role" else Level.WARNING
            yield finding(level, found[0], f"escalates to {name}, {found[1]}", option)
    for key in idle_keys:
        detail = f"was defined before {key} had a meaning, so ignores it until it is defined again"
        if KEYS[key].format <= (role.document_format or 0):
            detail = f"keeps an earlier release's reading of {key}, which may not be what was meant"
        yield finding(Level.WARNING, "idle_key", detail, "--file DOC")
    for warning in (note.text() for note in role.notes if note.remark is Remark.DOCUMENT_FLAW):
        yield finding(Level.WARNING, "document", f"has a flawed document: {warning}", "--file DOC")


def _unreached(name: str, roles: Mapping[str, RoleStatus], reach: Reach) -> tuple[str, str] | None:
    """The kind of finding for an `@ROLE`, and why. A plain name with no sink is left to `check`."""
    if not (addressed := addressed_role(name)):
        return None
    if (target := roles.get(identity(addressed))) is None:
        return "no_such_role", "a role that does not exist"
    if not any(map(reach.has_sink, (name, *(target.fresh_holders or ())))):
        return "unheard", "which has no sink, nor a holder who has one"
    return None
