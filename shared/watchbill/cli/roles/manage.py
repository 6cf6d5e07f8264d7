"""`roles define`, `park`, `unpark`, `evict`, `repair` and `delete`."""

from collections.abc import Callable
from typing import Any, BinaryIO

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    park_options,
    require_one_end,
    role_argument,
    seen_option,
    team_argument,
    verb,
)
from watchbill.cli.roles.status import schedule_lines, stopping_lines
from watchbill.cli.terminal.output import answer, warn
from watchbill.documents.disk import read_stream
from watchbill.documents.role_document import read_config
from watchbill.fold.errors import BadInput
from watchbill.fold.inbox import role_address
from watchbill.fold.names import agent_name, arguments, same
from watchbill.fold.roles.config import OPTIONS
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.times import spell_hours, stamp

_park_seen = seen_option("`park_seen` of `roles status --json`, which is `none` with no park")


def _key_options(command: Callable[..., None]) -> Callable[..., None]:
    for key in reversed(OPTIONS.values()):
        flags = ["--" + key.name.replace("_", "-")]
        if key.name == "sla_hours":
            flags.append("--sla")
        option = click.option(
            *flags, key.name, metavar=key.metavar, help=key.help, callback=_read_key
        )
        command = option(command)
    return command


def _read_key(ctx: click.Context, option: click.Parameter, typed: str | None) -> object:
    try:
        return None if typed is None else OPTIONS[str(option.name)].read_option(typed)
    except BadInput as error:
        raise type(error)(f"{' / '.join(option.opts)}: {error.for_command()}") from None


@verb(team_argument, role_argument)
@click.option("--file", type=click.File("rb"), help="The role's document; - for stdin.")
@_key_options
def define(team: str, role: str, file: BinaryIO | None, as_json: bool, **keys: Any) -> None:
    """Create a role, or edit it. What you do not name is kept."""
    document = None
    if file:
        document = read_stream(file, file.name)
        # The service would refuse a bad document too, but without the file's own name.
        read_config(document, file.name)
    status = CommandClient().define(team, role, document=document, **keys)
    sla = status.sla_hours and spell_hours(status.sla_hours)
    config = f"policy={status.policy}, sla={sla}, maintainer={status.maintainer or '-'}"
    line = f"defined {status.role} in team/{status.team} ({config})"
    _report(as_json, status, line, *schedule_lines(status))


@verb(team_argument, role_argument, park_options, _park_seen)
def park(
    team: str, role: str, until: str | None, for_: float | None, seen: str | None, as_json: bool
) -> None:
    """Leave a role unattended, without alerts, for a while."""
    require_one_end(until, for_)
    status = CommandClient().park(team, role, until, for_=for_, seen=seen)
    _report(
        as_json, status, f"parked {status.role} until {stamp(status.dormant_until or status.at)}"
    )


@verb(team_argument, role_argument, _park_seen)
def unpark(team: str, role: str, seen: str | None, as_json: bool) -> None:
    """End a park early, or take the role out of its team's."""
    status = CommandClient().unpark(team, role, seen=seen)
    _report(as_json, status, f"unparked {status.role}; it is {status.status}")


@verb(team_argument, role_argument)
@click.option("--agent", required=True, metavar="ID", help="Whose lease to end.")
@click.option("--force", is_flag=True, help="Let the next holder start before its work stops.")
@seen_option("the fencing token, or the lease's `seen` in `roles status --json`")
def evict(team: str, role: str, agent: str, force: bool, seen: str | None, as_json: bool) -> None:
    """End another agent's lease, and so its token."""
    agent = agent_name("agent", agent)
    status = CommandClient().evict(team, role, agent, force=force, seen=seen)
    line = f"evicted {agent} from {status.role}; it is {status.status}"
    if any(same(each.agent, agent) for each in status.leases or () if each.fresh):
        line = f"freed the seat of {agent}'s earlier hold on {status.role}; its new lease goes on"
    _report(as_json, status, line, *stopping_lines(status))


@verb(team_argument, role_argument)
def repair(team: str, role: str, as_json: bool) -> None:
    """Mend a role whose record is damaged, or was written by a clock that was ahead."""
    status = CommandClient().repair(team, role)
    _report(as_json, status, f"repaired {status.role}; it is {status.status}")


@verb(team_argument, role_argument)
def delete(team: str, role: str, as_json: bool) -> None:
    """Delete a role and its leases. Its history stays."""
    reply = CommandClient().delete(team, role)
    if reply.stranded:
        mailbox = arguments(reply.team, role_address(reply.role))
        stranded = f"{reply.stranded} message(s) to @{reply.role} now have no reader"
        warn([f"{stranded}; `watchbill inbox list {mailbox}` shows them"])
    answer(as_json, reply, f"deleted {reply.role} from team/{reply.team}")


def _report(as_json: bool, status: RoleStatus, *lines: str) -> None:
    warn(status.warnings)
    answer(as_json, status, *lines)
