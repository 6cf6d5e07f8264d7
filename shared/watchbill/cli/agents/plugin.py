"""`plugin install`, `uninstall` and `trust`: a role for the sessions that people start."""

import os
from pathlib import Path
from typing import Any

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, Verb, agent_option, role_argument, team_argument, verb
from watchbill.cli.terminal.output import answer
from watchbill.client import settings
from watchbill.client.waiting import supervised_claim
from watchbill.fold.errors import BadInput
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.hosts.checks import require_attendant, require_claimable
from watchbill.hosts.codex import Codex
from watchbill.hosts.host import Host
from watchbill.hosts.plugin import HOSTS, Binding, Plugin

_AWS_VARIABLES = ("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION")

host_argument = click.argument(
    "host", type=click.Choice(list(HOSTS)), callback=lambda _, __, name: HOSTS[name]
)


@click.group()
def plugin() -> None:
    """Put the Claude Code or Codex sessions of a project in a role."""


@verb(host_argument, team_argument, role_argument, agent_option, of=plugin)
@click.option(
    "--ttl",
    type=Duration(),
    default=f"{HOLD_TTL_SECONDS:g}s",
    show_default=True,
    help="The lease's length.",
)
def install(host: Host, team: str, role: str, agent: str | None, ttl: float, as_json: bool) -> None:
    """Have each session that starts in this folder take the role. It is safe to repeat.

    The service's URL and key are kept in your own data folder, and never in the project.
    """
    require_attendant()
    client, project, ours = CommandClient(agent), Path.cwd(), Plugin(host)
    host.executable()
    supervised_claim(team, role, client.agent, ttl, None)
    require_claimable(client, team, role)
    who: dict[str, Any] = {"team": team, "role": role, "agent": client.agent}
    ours.write()
    host.install(ours.root, project)
    ours.bind(Binding(project=str(project), **who, ttl=ttl, variables=_backend()))
    steps = [f"{each.detail}; {each.fix}" for each in host.problems(project)]
    answer(
        as_json,
        {"host": host.name, "project": str(project), **who, "to_do": steps},
        f"{host.title} sessions in {project} will take {role} in team {team}, as {client.agent}",
        *(f"still to do: {each}" for each in steps),
        f"to let the model use Watchbill's tools unasked, {host.allow_by_setting}",
    )


@verb(host_argument, of=plugin)
@click.argument("named", nargs=-1, metavar="[TEAM ROLE]")
def uninstall(host: Host, named: tuple[str, ...], as_json: bool) -> None:
    """Undo `install` for this project, and forget its key. Open sessions keep the role."""
    ours = Plugin(host)
    binding = ours.binding_for(Path.cwd())
    if binding is None:
        line = f"the plugin for {host.title} is not installed here"
        answer(as_json, {"uninstalled": False}, line)
        return
    if named not in ((), (binding.team, binding.role)):
        raise BadInput(f"sessions here take {binding.team} {binding.role}; name that, or no role")
    others = any(each != binding for each in ours.bindings())
    host.uninstall(Path(binding.project), others)
    ours.unbind(binding)
    answer(as_json, {"uninstalled": True}, f"uninstalled from {host.title} in {binding.project}")


@plugin.command(cls=Verb)
@click.argument("host", type=click.Choice(["codex"]))
def trust(host: str) -> None:
    """Open Codex with the hooks that `run` uses, for you to review. Then quit it."""
    codex = Codex()
    os.execv(codex.executable(), [codex.program, "--no-daemon", *codex.hook_options()])


@plugin.command(cls=Verb, hidden=True)
@host_argument
@click.argument("folder", type=click.Path(path_type=Path))
def attend(host: Host, folder: Path) -> None:
    """The plugin's MCP server, which the host starts."""
    from watchbill.hosts import attendant

    attendant.attend(Plugin(host, folder))


def _backend() -> dict[str, str]:
    names = (*settings.BACKEND_VARIABLES, *_AWS_VARIABLES)
    given = {name: os.environ[name] for name in names if name in os.environ}
    return given | {"WATCHBILL_HOME": str(settings.home())}
