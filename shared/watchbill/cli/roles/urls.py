"""`badge` and `ping-url`: URLs that carry a key which does one thing for one role."""

import os
import re

import click
import httpx

from watchbill.api.badge import BADGE_PATH
from watchbill.api.exchange import PING_PATH
from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, role_argument, team_argument, verb
from watchbill.cli.terminal.output import answer, note, warn
from watchbill.client import settings
from watchbill.documents.markdown import as_text
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, NotFound, Unreachable
from watchbill.fold.names import arguments
from watchbill.fold.notes import Remark
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.base import Function
from watchbill.service.keys import create_key

ASK_SECONDS = 20
SERVE_URL = f"http://127.0.0.1:{settings.SERVE_PORT}"

_url_option = click.option(
    "--url", help="The service's URL. Default: $WATCHBILL_URL, or that of `serve`."
)
_expires_option = click.option(
    "--expires", type=Duration(), help="Stop working after this long, such as 90d."
)


@verb(team_argument, role_argument, _url_option, _expires_option)
def badge(team: str, role: str, url: str | None, expires: float | None, as_json: bool) -> None:
    """Make a token that shows one role's status as a picture, and print its Markdown."""
    service = settings.operator_deployment("badges").service
    origin = _public_url(url, "see a badge at")
    found = CommandClient(backend=service).status(team, role)
    if not found.exists:
        raise _not_found(found, f"no role {found.role} in team/{team}")
    warn(found.warnings)
    key, token = create_key(
        service.context, team, Scope.BADGE, role=found.role, lifetime_seconds=expires
    )
    image = f"{origin}{BADGE_PATH}?token={token}"
    markdown = f"![{as_text(found.role)} status]({image})"
    note(f"made badge token {key.id}; `watchbill keys revoke {key.id}` ends it")
    shown = {"id": key.id, "team": key.team, "role": key.role, "url": image, "markdown": markdown}
    answer(as_json, shown, markdown)


@verb(team_argument, role_argument, _url_option, _expires_option)
@click.option("--name", help="What uses it, for `keys list`.")
def ping_url(
    team: str, role: str, url: str | None, name: str | None, expires: float | None, as_json: bool
) -> None:
    """Make a secret URL that can only report a role's runs, as a Healthchecks ping URL does."""
    service = settings.operator_deployment("ping URLs").service
    origin = _public_url(url, "ping")
    found = CommandClient(backend=service).status(team, role)
    if found.registered is False:
        define = f"`watchbill roles define {arguments(team, found.role)} --schedule CRON` makes one"
        raise _not_found(found, f"role {found.role} has no document", define)
    warn(found.warnings)
    if "WATCHBILL_TABLE" in os.environ:
        origin = _taking_pings(origin)
    key, secret = create_key(
        service.context, team, Scope.PING, name=name, role=found.role, lifetime_seconds=expires
    )
    address = f"{origin}{PING_PATH}/{secret}"
    note(f"copy it now: it is shown only once. `watchbill keys revoke {key.id}` ends it")
    shown = {"id": key.id, "team": key.team, "role": key.role, "expires_at": key.expires_at}
    answer(as_json, shown | {"url": address}, address)


def _not_found(found: RoleStatus, cause: str, *fix: str) -> NotFound:
    near = (each.text() for each in found.notes if each.remark is Remark.NEAR_MATCHES)
    return NotFound("; ".join((cause, *near, *fix)))


def _taking_pings(origin: str) -> str:
    """A stack's status function may not write, so pings go to its claim function."""
    try:
        # Whatever takes pings refuses one that has no key.
        if httpx.get(f"{origin}{PING_PATH}/", timeout=ASK_SECONDS).status_code == 401:
            return origin
        urls = httpx.get(f"{origin}/v1/endpoints", timeout=ASK_SECONDS).raise_for_status().json()
        return str(urls[Function.CLAIM])
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError):
        raise Unreachable(
            f"{origin} did not say where its pings go; give the stack's status URL with --url"
        ) from None


def _public_url(given: str | None, use: str) -> str:
    url = os.environ.get("WATCHBILL_URL") if given is None else given
    if url is None and "WATCHBILL_TABLE" in os.environ:
        raise BadInput("the table does not know its stack's status URL; give it with --url")
    if url is None:
        warn([f"only this machine can {use} {SERVE_URL}; --url names a public address"])
        return SERVE_URL
    if not re.fullmatch(r"https?://[^\s/?#@()<>]+(/[^\s?#()<>]*)?", url.strip()):
        raise BadInput("--url is not usable; write it as https://HOST or http://HOST:PORT")
    return url.strip().rstrip("/")
