"""Whether the plugin would work, for `plugin install`, `run` and `doctor`."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from watchbill.client.client import Client
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, Forbidden, NotFound, WatchbillError
from watchbill.fold.names import same
from watchbill.hosts.host import Problem
from watchbill.hosts.plugin import HOSTS, Binding, Plugin


def require_attendant() -> None:
    if sys.platform == "win32":
        raise BadInput("Watchbill's plugin needs Linux or macOS; on Windows use WSL")
    if not (find_spec("mcp") and find_spec("psutil")):
        raise WatchbillError(
            "Watchbill's plugin needs the mcp extra; in a clone of Watchbill, run `make install`, "
            "or `pip install '.[mcp]'` in this environment"
        )


def require_claimable(client: Client, team: str, role: str) -> None:
    if not client.status(team, role).registered:
        raise NotFound(f"role {role} has no document; make one with `watchbill roles define`")
    if (key := client.watch(team).key) and key.scope == Scope.READ:
        raise Forbidden("the key can only read; use one with the scope agent")


def installed_here(team: str) -> Iterator[tuple[Plugin, Binding]]:
    for plugin in map(Plugin, HOSTS.values()):
        if (role := plugin.binding_for(Path.cwd())) and same(role.team, team):
            yield plugin, role


def plugin_problems(plugin: Plugin, role: Binding) -> Iterator[Problem]:
    again = (
        f"run `watchbill plugin install {plugin.host.name}` again, with this role and a good key"
    )
    if not plugin.is_current():
        yield Problem("the plugin was made by another installation of Watchbill", again)
    try:
        require_attendant()
        yield from plugin.host.problems(Path(role.project))
        with role.backend(), Client.from_env() as client:
            require_claimable(client, role.team, role.role)
    except WatchbillError as error:
        yield Problem(f"{plugin.host.title} could not take {role.role}: {error}", again)
