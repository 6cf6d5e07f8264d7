"""`doctor`: would a vacancy in this team reach anyone?"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import asdict

from watchbill.cli.alerts.check import exit_code, read_snapshot, verdict
from watchbill.cli.client import CommandClient
from watchbill.cli.options import team_argument, verb
from watchbill.cli.terminal.output import answer, finish
from watchbill.cli.terminal.tables import relative
from watchbill.client import settings
from watchbill.documents.role_document import outdated_keys
from watchbill.fold.alerts.diagnosis import diagnose
from watchbill.fold.alerts.health import Finding, Level, TeamSnapshot, health_of
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.monitoring import MonitoringState
from watchbill.fold.errors import (
    BadInput,
    ClockSkew,
    Forbidden,
    KeyRefused,
    NotFound,
    WatchbillError,
)
from watchbill.fold.roles.config import KEYS
from watchbill.fold.times import MINUTE, spell_duration, stamp
from watchbill.hosts.checks import installed_here, plugin_problems


@verb(team_argument)
def doctor(team: str, as_json: bool) -> None:
    """Find faults in the set-up, and say how to mend each.

    It checks the database or service, the key, the clock, sweeps, sinks and roles, and the
    plugin of an agent host if this folder has one.
    """
    client, remote = CommandClient(), settings.remote_settings()
    place = remote[0] if remote else settings.operator_deployment("records").place
    where = "service" if remote else "DynamoDB table" if isinstance(place, str) else "SQLite under"
    backend = f"{where} {place}"
    try:
        found = read_snapshot(client, team)
        idle = _idle_keys(client, found)
    except BadInput:
        raise
    except WatchbillError as error:
        health = health_of(team, datetime.now(UTC), 0, [_unreachable(error)])
        watch, facts = None, []
    else:
        watch, facts = found.watch, list(_facts(found))
        local = list(_clock(watch)) if remote else []
        for plugin, role in installed_here(found.team):
            facts.append(("plugin", f"{plugin.host.title} takes {role.role}, as {role.agent}"))
            local += [
                Finding(level=Level.UNHEALTHY, kind="plugin", role=role.role, **each._asdict())
                for each in plugin_problems(plugin, role)
            ]
        health = diagnose(found, idle, local)
    lines = [f"{label:<9}{fact}" for label, fact in (("backend", backend), *facts)]
    for label, findings in (("warning", health.warnings), ("problem", health.problems)):
        for each in findings:
            lines += [f"{label}: {each.detail}", f"  fix: {each.fix}"]
    shown = asdict(health) | {"backend": backend, "watch": watch}
    answer(as_json, shown, *lines, f"doctor: {verdict(health)}")
    finish(exit_code(health))


def _idle_keys(client: CommandClient, found: TeamSnapshot) -> dict[str, tuple[str, ...]]:
    """Only a document that was stored before some key existed is fetched."""
    idle = {}
    for role in found.roles:
        if role.document_format and any(key.format > role.document_format for key in KEYS.values()):
            # A role may be deleted meanwhile.
            with suppress(NotFound):
                text = client.file(found.team, f"roles/{role.role}.md").text
                idle[role.role] = outdated_keys(text, role.document_format)
    return idle


def _facts(found: TeamSnapshot) -> Iterator[tuple[str, str]]:
    watch, key = found.watch, found.watch.key
    if key:
        only = f", only as {key.agent_pattern}" if key.agent_pattern else ""
        only += f", sees only {' '.join(key.role_patterns)}" if key.role_patterns else ""
        expiry = f", expires {stamp(key.expires_at)}" if key.expires_at else ""
        yield "key", f"{key.id}, scope {key.scope}{only}{expiry}"
    else:
        yield "key", "none needed: this command opens the database itself"
    yield "clock", stamp(watch.at)
    for source in Source:
        last = "cannot be read" if source in watch.unreadable_sweeps else "never"
        if heartbeat := watch.last(source):
            last = relative(heartbeat.at, watch.at)
            if heartbeat.every_seconds:
                last += f", every {spell_duration(heartbeat.every_seconds)}"
        yield "sweep", f"{source}: {last}"
    for sink in watch.sinks:
        only = f" for {sink.maintainer}" if sink.maintainer else ""
        yield "sink", f"{sink.name} ({sink.service or sink.kind}){only}"
    yield "roles", f"{found.checked} in team/{found.team}"


def _clock(watch: MonitoringState) -> Iterator[Finding]:
    """Only a URL needs this check, since a table's store refuses a wrong clock by itself."""
    ahead = (datetime.now(UTC) - watch.at).total_seconds()
    if abs(ahead) > MINUTE:
        yield Finding(
            level=Level.WARNING,
            kind="clock",
            detail=f"this machine's clock is {spell_duration(abs(ahead))} "
            f"{'ahead of' if ahead > 0 else 'behind'} the service's, which is the one that decides",
            fix="turn on time synchronisation on whichever is wrong",
        )


def _unreachable(error: WatchbillError) -> Finding:
    if isinstance(error, KeyRefused | Forbidden):
        kind, fix = "key", "set WATCHBILL_KEY to one from `watchbill keys create TEAM --scope read`"
    elif isinstance(error, ClockSkew):
        kind, fix = "clock", "turn on time synchronisation on this machine"
    else:
        kind = "backend"
        fix = (
            "check WATCHBILL_URL and that the service runs; or WATCHBILL_TABLE, the AWS region and "
            "credentials; or that WATCHBILL_HOME can be written"
        )
    return Finding(level=Level.UNKNOWN, kind=kind, detail=error.for_command(), fix=fix)
