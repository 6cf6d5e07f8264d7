"""`serve`: the whole service on one machine."""

import json
import logging
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import click
from msgspec.structs import replace

from watchbill.api import server
from watchbill.board.page import link
from watchbill.cli.alerts.escalate import findings
from watchbill.cli.options import Duration, Verb
from watchbill.cli.serve_log import logging_to_stderr
from watchbill.cli.terminal.output import say
from watchbill.client import settings
from watchbill.client.settings import SERVE_PORT
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.fold.names import team_name
from watchbill.operations.sweep import SweepReply
from watchbill.private_file import write_private
from watchbill.repository.context import Context
from watchbill.service.alerts.ping import Pinger
from watchbill.service.demo import TEAM, Demo
from watchbill.service.deployment import Deployment
from watchbill.service.dispatch import Service
from watchbill.service.keys import create_key, list_keys

log = logging.getLogger(__name__)

PUBLIC_URL_CHARACTERS = 300
FIRST_KEY_FILE = "first-key.env"


@click.command(cls=Verb)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Put a TLS proxy in front of any but loopback.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"Default: {SERVE_PORT}; for --demo, any free one.",
)
@click.option(
    "--sweep-every",
    type=Duration(),
    default="60s",
    show_default=True,
    help="How often to look for overdue roles and send alerts.",
)
@click.option("--public-url", metavar="URL", help="Where people reach it, for links in alerts.")
@click.option("--team", default="acme", show_default=True, help="The team of the first key.")
@click.option(
    "--ping-url",
    metavar="URL",
    envvar="WATCHBILL_PING_URL",
    help="GET it after each sweep, for an outside monitor. Default: $WATCHBILL_PING_URL.",
)
@click.option("--log-json", is_flag=True, help="Log each event as a line of JSON.")
@click.option("--demo", is_flag=True, help="Serve a made-up team from a scratch store instead.")
def serve(
    host: str,
    port: int | None,
    sweep_every: float,
    public_url: str | None,
    team: str,
    ping_url: str | None,
    log_json: bool,
    demo: bool,
) -> None:
    """Serve the HTTP API and the board, and sweep, on SQLite under $WATCHBILL_HOME."""
    public_url = None if public_url is None else _public_url(public_url)
    ping = (lambda: None) if ping_url is None else Pinger(ping_url).ping
    click.get_current_context().with_resource(logging_to_stderr(log_json))
    if demo:
        _serve_demo(host, port or 0, sweep_every, ping)
        return
    team, home = team_name("--team", team), settings.home()
    service = Service(replace(Deployment(home).service.context, public_url=public_url))
    first_start = next(list_keys(service.context), None) is None

    def ready(url: str) -> None:
        lines = [f"serving {url} from {home}"]
        if first_start:
            # Off a terminal the output is kept in a log, which is no place for a key.
            shown = sys.stdout.isatty() and not log_json
            lines += _first_key(
                service.context, team, url, None if shown else home / FIRST_KEY_FILE
            )
        for line in lines:
            if not log_json:
                say(line)
            elif line:
                log.info("%s", line.strip())

    port = SERVE_PORT if port is None else port
    server.serve(service, host, port, sweep_every, ready, _report, ping)


def _public_url(text: str) -> str:
    """Links are made by adding to it, and they go into messages unescaped."""
    url = text.strip().rstrip("/")
    plain = re.fullmatch(r"(?i:https?)://[\w.:\[\]-]+(/[\w.~%+-]+)*", url, re.ASCII)
    try:
        usable = plain and urlsplit(url).hostname and urlsplit(url).port != 0
    except ValueError:
        usable = False
    if not usable or len(url) > PUBLIC_URL_CHARACTERS:
        raise BadInput(
            "--public-url is not usable; give an address such as https://watchbill.example.com, in "
            f"up to {PUBLIC_URL_CHARACTERS} ASCII characters, with no password, query or fragment"
        )
    return url


def _serve_demo(host: str, port: int, sweep_every: float, ping: Callable[[], None]) -> None:
    def ready(url: str) -> None:
        _, reader = create_key(demo.service.context, TEAM, Scope.READ)
        _, admin = create_key(demo.service.context, TEAM, Scope.ADMIN)
        for line in (
            f"serving {url} from a scratch store, which is deleted when you stop it",
            "",
            f"The board of the made-up team {TEAM}:",
            f"  {link(url, reader)}",
            "Change something, and watch the board follow:",
            f"  export WATCHBILL_URL={url} WATCHBILL_KEY={admin}",
            f"  watchbill roles claim {TEAM} backup-checker --agent me",
        ):
            say(line)

    def swept(result: SweepReply | WatchbillError) -> None:
        _report(result)
        demo.carry_on()

    # The store stays open: a sweep still running would make its folder again if it were closed.
    with TemporaryDirectory(prefix="watchbill-demo-", ignore_cleanup_errors=True) as folder:
        demo = Demo(Path(folder))
        server.serve(demo.service, host, port, sweep_every, ready, swept, ping)


def _first_key(ctx: Context, team: str, url: str, file: Path | None) -> list[str]:
    def export(key: str) -> str:
        return f"export WATCHBILL_URL={shlex.quote(url)} WATCHBILL_KEY={key}"

    if file is None:
        _, key = create_key(ctx, team, Scope.ADMIN)
        where, load, header = "shown only now", export(key), f"'Authorization: Bearer {key}'"
    else:
        # The file comes first, so that a folder that refuses it leaves no key that nobody has.
        write_private(file, "")
        write_private(file, export(create_key(ctx, team, Scope.ADMIN)[1]) + "\n", durable=True)
        where, load = "in a file that only you can read", f". {shlex.quote(str(file.absolute()))}"
        header = '"Authorization: Bearer $WATCHBILL_KEY"'
    beat = shlex.quote(json.dumps({"team": team, "agent": "me"}))
    return [
        "",
        f"An admin key for team {team}, {where} (`watchbill keys create` makes more):",
        f"  {load}",
        "Try it:",
        f"  curl -H {header} -d {beat} {url}/v1/beat",
        f"The board is at {url}/ and takes the same key.",
    ]


def _report(swept: SweepReply | WatchbillError) -> None:
    lines = findings(swept) if isinstance(swept, SweepReply) else [f"failed: {swept.for_command()}"]
    for line in lines:
        log.warning("sweep: %s", line)
