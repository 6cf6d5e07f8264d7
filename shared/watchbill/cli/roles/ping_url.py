"""`ping-url`: a secret URL by which a job reports the runs of one role."""

import os

import click
import httpx

from watchbill.api.exchange import PING_PATH
from watchbill.cli.board import public_url
from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, role_argument, team_argument, verb
from watchbill.cli.terminal.output import answer, note, warn
from watchbill.client import settings
from watchbill.fold.access import Scope
from watchbill.fold.errors import NotFound, Unreachable
from watchbill.fold.names import arguments
from watchbill.fold.notes import Remark
from watchbill.operations.base import Function
from watchbill.service.keys import create_key

ASK_SECONDS = 20


@verb(team_argument, role_argument)
@click.option("--url", help="The service's URL. Default: $WATCHBILL_URL, or that of `serve`.")
@click.option("--name", help="What uses it, for `keys list`.")
@click.option("--expires", type=Duration(), help="Stop working after this long, such as 90d.")
def ping_url(
    team: str, role: str, url: str | None, name: str | None, expires: float | None, as_json: bool
) -> None:
    """Make a secret URL that can only report a role's runs, as a Healthchecks ping URL does."""
    service = settings.operator_deployment("ping URLs").service
    origin = public_url(url, "ping")
    found = CommandClient(backend=service).status(team, role)
    if found.registered is False:
        near = (each.text() for each in found.notes if each.remark is Remark.NEAR_MATCHES)
        define = f"`watchbill roles define {arguments(team, found.role)} --schedule CRON` makes one"
        raise NotFound("; ".join((f"role {found.role} has no document", *near, define)))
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
