"""`board`."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable

import click

from watchbill.board import page
from watchbill.cli.client import CommandClient
from watchbill.cli.options import team_argument, verb
from watchbill.cli.terminal.output import answer, note
from watchbill.client import settings
from watchbill.fold.access import Scope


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
    # The HTTP server is slow to load, and a remote board does not need it.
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
