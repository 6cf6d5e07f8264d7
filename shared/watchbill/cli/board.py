"""`board` and `badge`."""

import os
import re
import sys
import threading
import webbrowser
from collections.abc import Callable

import click

from watchbill.api.badge import BADGE_PATH
from watchbill.board import page
from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, role_argument, team_argument, verb
from watchbill.cli.terminal.output import answer, note, warn
from watchbill.client import settings
from watchbill.documents.markdown import as_text
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.notes import Remark
from watchbill.fold.roles.role import Status
from watchbill.service.keys import create_key

SERVE_URL = f"http://127.0.0.1:{settings.SERVE_PORT}"


@verb(team_argument)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Without $WATCHBILL_URL: serve on it."
)
def board(team: str, no_browser: bool, port: int, as_json: bool) -> None:
    """Open a team's board. Without $WATCHBILL_URL, serve it on loopback until stopped."""

    def show(link: str) -> threading.Thread:
        answer(as_json, {"team": team, "url": link}, link)
        # Some browsers' commands do not return until their window closes.
        opener = threading.Thread(target=_open, args=(link, no_browser), daemon=True)
        opener.start()
        return opener

    if remote := settings.remote_settings():
        show(_remote_link(team, *remote)).join()
    else:
        _serve(team, port, show)


def _remote_link(team: str, url: str, key: str) -> str:
    service = settings.remote(url, key)
    viewer = CommandClient(backend=service).board_viewer(team)
    if viewer.scope is Scope.READ:
        return page.link(service.url, key.strip())
    note(
        f"WATCHBILL_KEY has scope {viewer.scope}, which is too much to put in a link; paste it "
        "into the page, or use a key from `watchbill keys create TEAM --scope read`"
    )
    return f"{service.url}/"


def _serve(team: str, port: int, show: Callable[[str], object]) -> None:
    # The HTTP server is slow to load, and neither `badge` nor a remote board needs it.
    from watchbill.api.server import serve_board

    def ready(link: str) -> None:
        show(link)
        note(f"serving team/{team}, read-only, until you press Ctrl-C")

    serve_board(settings.operator_deployment("boards").service, team, port, ready)


def _open(link: str, no_browser: bool) -> None:
    # With no display Python falls back to a text browser, which cannot run the board.
    screen = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    )
    if not no_browser and not (screen and webbrowser.open(link)):
        note("no browser could be opened; open the link yourself")


@verb(team_argument, role_argument)
@click.option("--url", help="The service's URL. Default: $WATCHBILL_URL, or that of `serve`.")
@click.option("--expires", type=Duration(), help="Stop working after this long, such as 90d.")
def badge(team: str, role: str, url: str | None, expires: float | None, as_json: bool) -> None:
    """Make a token that shows one role's status as a picture, and print its Markdown."""
    service = settings.operator_deployment("badges").service
    origin = public_url(url, "see a badge at")
    found = CommandClient(backend=service).status(team, role)
    if found.unattended_since is None and found.status is not Status.UNKNOWN:
        near = (note.text() for note in found.notes if note.remark is Remark.NEAR_MATCHES)
        raise NotFound("; ".join((f"no role {found.role} in team/{team}", *near)))
    warn(found.warnings)
    key, token = create_key(
        service.context, team, Scope.BADGE, role=found.role, lifetime_seconds=expires
    )
    image = f"{origin}{BADGE_PATH}?token={token}"
    markdown = f"![{as_text(found.role)} status]({image})"
    note(f"made badge token {key.id}; `watchbill keys revoke {key.id}` ends it")
    shown = {"id": key.id, "team": key.team, "role": key.role, "url": image, "markdown": markdown}
    answer(as_json, shown, markdown)


def public_url(given: str | None, use: str) -> str:
    url = os.environ.get("WATCHBILL_URL") if given is None else given
    if url is None and "WATCHBILL_TABLE" in os.environ:
        raise BadInput("the table does not know its stack's status URL; give it with --url")
    if url is None:
        warn([f"only this machine can {use} {SERVE_URL}; --url names a public address"])
        return SERVE_URL
    if not re.fullmatch(r"https?://[^\s/?#@()<>]+(/[^\s?#()<>]*)?", url.strip()):
        raise BadInput("--url is not usable; write it as https://HOST or http://HOST:PORT")
    return url.strip().rstrip("/")
