"""What the environment says: which backend, which agent, and where this machine keeps its files.

The imports inside functions keep a local command from loading HTTP code, and a remote one from
loading the service.
"""

import os
import platform
import re
from pathlib import Path
from typing import TYPE_CHECKING

from watchbill.client.sessions import set_by_hold
from watchbill.fold.errors import BadInput, KeyRefused
from watchbill.fold.names import HOST_AGENT_PREFIX, agent_name
from watchbill.operations.base import Backend

if TYPE_CHECKING:
    from watchbill.client.remote import Remote
    from watchbill.service.deployment import Deployment

SERVE_PORT = 8765
BACKEND_VARIABLES = ("WATCHBILL_URL", "WATCHBILL_KEY", "WATCHBILL_TABLE", "WATCHBILL_HOME")

_REFERENCE = re.compile(r"\$\{.*\}|\$\(.*\)|\$[A-Za-z_]\w*|%[A-Za-z_]\w*%")
_URL_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_NAMES = ("HOME", "TABLE", "URL", "KEY", "AGENT", "FALLBACK", "SESSION", "TEAM", "ALERT_TOPIC")
_VARIABLES = (*(f"WATCHBILL_{name}" for name in _NAMES), "FULCRA_COORD_AGENT", "FULCRA_COORD_HUMAN")
# Another service chose these, so they may have any character, and only a whole reference counts.
_FOREIGN = ("WATCHBILL_SINK_URL", "WATCHBILL_SINK_SECRET")


def backend() -> Backend:
    """Half-set variables are refused: a caller on the wrong store would think it held a role."""
    url_and_key = remote_settings()
    if url_and_key:
        return remote(*url_and_key)
    return _direct_deployment().service.waiting()


def remote(url: str, key: str) -> "Remote":
    from watchbill.client.remote import Remote

    return Remote(url, key)


def remote_settings() -> tuple[str, str] | None:
    """The URL and key, if they are set."""
    _refuse_unusable()
    url, key = os.environ.get("WATCHBILL_URL"), os.environ.get("WATCHBILL_KEY")
    if key and not url:
        raise BadInput("WATCHBILL_KEY is set and WATCHBILL_URL is not; set both, or neither")
    if url and not key:
        raise BadInput("WATCHBILL_URL is set and WATCHBILL_KEY is not; set both, or neither")
    return (url, key) if url and key else None


def operator_deployment(what: str) -> "Deployment":
    """The store itself, for managing keys, sinks and backups. A table wins over a URL."""
    _refuse_unusable()
    has_url = {"WATCHBILL_URL", "WATCHBILL_KEY"} & set(os.environ)
    if has_url and "WATCHBILL_TABLE" not in os.environ and not _served_from_here():
        raise BadInput(
            f"{what} are managed in the database itself, not through WATCHBILL_URL; set "
            "WATCHBILL_TABLE for a stack, or run this where `serve` runs, with its WATCHBILL_HOME"
        )
    return _direct_deployment()


def home() -> Path:
    _refuse_unusable()
    if folder := os.environ.get("WATCHBILL_HOME"):
        # `Path.expanduser` would raise for a user who does not exist.
        folder, source = os.path.expanduser(folder), "WATCHBILL_HOME"  # noqa: PTH111
        # A file of variables may have CRLF endings. An earlier release kept them in the name.
        path = Path(folder if os.path.isdir(folder) else folder.rstrip())  # noqa: PTH112
    else:
        import platformdirs

        path = platformdirs.user_data_path("watchbill", appauthor=False)
        source = "the data folder that HOME or XDG_DATA_HOME gives"
    if not path.is_absolute():
        raise BadInput(
            f"{source} is the relative path {str(path)!r}, so each working folder would get a "
            "store of its own; set WATCHBILL_HOME to an absolute path"
        )
    return path


def agent(given: str | None = None) -> str:
    if given is None:
        named = variable("WATCHBILL_AGENT") or variable("FULCRA_COORD_AGENT")
        given = named or HOST_AGENT_PREFIX + platform.node()
    return agent_name("agent", given)


def acknowledger(agent: str) -> str:
    """Who acknowledges an alert. A host's shared id names nobody, so the login name is used."""
    if not agent.startswith(HOST_AGENT_PREFIX):
        return agent
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise BadInput("this user has no login name to go by; set WATCHBILL_AGENT") from None


def _served_from_here() -> bool:
    """Whether this machine's store knows the key, and so is the store behind the URL."""
    from watchbill.service.deployment import STORE_FILE, Deployment
    from watchbill.service.keys_cache import Authenticator

    if not (home() / STORE_FILE).exists():
        return False
    try:
        Authenticator(Deployment(home()).service.context).admit(
            os.environ.get("WATCHBILL_KEY", "").strip()
        )
    except KeyRefused:
        return False
    return True


def _direct_deployment() -> "Deployment":
    from watchbill.service.deployment import Deployment

    if table := os.environ.get("WATCHBILL_TABLE"):
        return Deployment(table.strip())
    if os.environ.get("CI") and "WATCHBILL_HOME" not in os.environ:
        raise BadInput(
            "CI is set and no backend is, so this job would get an empty store of its own; set "
            "WATCHBILL_URL and WATCHBILL_KEY, or WATCHBILL_TABLE, or WATCHBILL_HOME"
        )
    return Deployment(home())


def _refuse_unusable() -> None:
    for name in (*_VARIABLES, *_FOREIGN):
        variable(name)
    for name in BACKEND_VARIABLES:
        if not os.environ.get(name, "unset").strip():
            raise BadInput(
                f"{name} is set but empty, as a missing secret would be; fill or unset it"
            )


def variable(name: str) -> str | None:
    """The value, which is refused if a reference such as `${HOME}` is still in it."""
    value = os.environ.get(name)
    if value and _unexpanded(name, value.strip()) and not set_by_hold(value):
        # The message leaves the value out, because it may be a secret.
        raise BadInput(
            f"{name} has a reference to another variable that was not expanded; "
            "set it to the value itself"
        )
    return value


def _unexpanded(name: str, value: str) -> bool:
    if _REFERENCE.fullmatch(value):
        return True
    if name == "WATCHBILL_URL":
        value = _URL_ESCAPE.sub("/", value)
    return name not in _FOREIGN and bool(_REFERENCE.search(value))
