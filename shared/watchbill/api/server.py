"""The HTTP app on uvicorn: with the scheduled sweep for `serve`, or alone for a local board."""

import asyncio
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from watchbill.api.app import App
from watchbill.api.asgi import AsgiApp, host_and_port
from watchbill.api.exchange import HttpRequest, HttpResponse, get_only
from watchbill.api.monitoring import Monitoring, Traffic
from watchbill.api.request_log import REFUSED, WRITES, RequestLog
from watchbill.api.scheduler import Scheduler
from watchbill.api.uvicorn_protocol import LimitedProtocol, allowed_files
from watchbill.api.waiting_room import MOST_LONG_POLLS
from watchbill.api.write_watch import WriteWatch
from watchbill.board.page import link
from watchbill.fold import access
from watchbill.fold.access import AccessKey, Scope
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.operations.base import Function
from watchbill.operations.sweep import SweepReply
from watchbill.repository.context import Context
from watchbill.service.alerts.sweeper import ResidentSweeper
from watchbill.service.dispatch import Service
from watchbill.service.keys import mint_key
from watchbill.service.keys_cache import Authenticator

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

# An AWS load balancer reuses a connection for 60 seconds, and answers 502 if we close it first.
IDLE_SECONDS = 75
# After SIGTERM, requests have this long to end. Docker kills a process ten seconds after it.
STOP_SECONDS = 5.0
# A refresh gives up the interpreter at each call to SQLite, and beside a busy thread it would wait
# Python's usual 5 ms to get it back each time.
SWITCH_SECONDS = 0.0005


def serve(
    service: Service,
    host: str,
    port: int,
    sweep_seconds: float,
    on_ready: Callable[[str], None],
    on_sweep: Callable[[SweepReply | WatchbillError], None],
    on_healthy_sweep: Callable[[], None],
) -> None:
    """Listen, and sweep for as long."""
    stopping = threading.Event()
    writes = WriteWatch(service.context.store, stopping)

    def swept() -> None:
        # A sweep's own small write can succeed on a disk that has no room for an alert.
        if not writes.fault:
            on_healthy_sweep()

    sweeper = ResidentSweeper(service.context, stopping, sweep_seconds, on_sweep, swept)
    app = App(service)
    traffic: Traffic = {}
    monitoring = Monitoring(app, sweeper, writes, traffic)
    app.pages["/healthz"] = get_only(monitoring.health)
    app.pages["/metrics"] = get_only(monitoring.metrics)

    def ready(url: str) -> None:
        on_ready(url)
        writes.start()
        sweeper.start()

    try:
        run(_listen(app, host, port, ready, traffic))
    finally:
        stopping.set()


class _OneReader(Authenticator):
    """Admits one read key, which is stored nowhere and so ends with this process."""

    def __init__(self, ctx: Context, team: str) -> None:
        super().__init__(ctx)
        self._key, self.secret = mint_key(ctx, team, Scope.READ)

    def admit(self, presented: str) -> AccessKey:
        return access.admit(self._key, presented, self._ctx.clock())


def serve_board(service: Service, team: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve a board that neither sweeps nor writes. `on_ready` gets a link that is signed in."""
    reader = _OneReader(service.context, team)
    app = App(service, Function.STATUS, authenticator=reader)
    run(_listen(app, "127.0.0.1", port, lambda url: on_ready(link(url, reader.secret)), {}))


async def _listen(
    app: App, host: str, port: int, on_ready: Callable[[str], None], traffic: Traffic
) -> None:
    """Run until SIGINT or SIGTERM. `on_ready` gets the URL; port 0 means any free one."""
    log = RequestLog(app)

    def answered(request: HttpRequest, response: HttpResponse, seconds: float) -> None:
        totals = traffic.setdefault((app.known_path(request), response.status), [0, 0])
        totals[0] += 1
        totals[1] += seconds
        if response.status in REFUSED or request.path in WRITES:
            log.record(request, response)

    with _bind(host, port) as listener:
        # Half the files are left for the requests that do not wait, such as the holders' renewals.
        scheduler = Scheduler(app, min(MOST_LONG_POLLS, allowed_files() // 2), answered)
        server = _Server(AsgiApp(scheduler, answered))
        # uvicorn raises the signal again once it has stopped, and a stop is no failure.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        sys.setswitchinterval(SWITCH_SECONDS)
        on_ready(f"http://{host_and_port(*listener.getsockname()[:2])}")
        await server.serve([listener])


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # `::` takes callers over IPv4 too.
        both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        return socket.create_server((str(where[0]), port), family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot listen on {host}:{port} ({error}); pick another --port") from None


class _Server(uvicorn.Server):
    def __init__(self, app: AsgiApp) -> None:
        self._app = app
        config = uvicorn.Config(
            app,
            http=LimitedProtocol,
            ws="none",
            lifespan="off",
            timeout_keep_alive=IDLE_SECONDS,
            proxy_headers=False,
            server_header=False,
            # A query may hold a token, and a stranger could fill the disk with uvicorn's warnings.
            access_log=False,
            log_level="error",
            log_config=None,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(super().shutdown(sockets), STOP_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        # The connections learn that they are closed on the loop's next turn.
        await asyncio.sleep(0)
