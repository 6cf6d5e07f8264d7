"""The HTTP app and the scheduled sweep, in one process on one machine."""

import asyncio
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from watchbill.api.app import App
from watchbill.api.connections import Connections
from watchbill.api.exchange import HttpRequest, HttpResponse
from watchbill.api.monitoring import Monitoring, Traffic
from watchbill.api.request_log import REFUSED, WRITES, RequestLog
from watchbill.api.scheduler import Scheduler, known_path
from watchbill.api.waiting_room import KEPT_REQUESTS
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.operations.sweep import SweepReply
from watchbill.service.alerts.sweeper import ResidentSweeper
from watchbill.service.dispatch import Service
from watchbill.store.changes import StoreChanges
from watchbill.store.sqlite import SqliteStore

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

# A caller has this long for a request's headers, for its body, and to read more of a reply.
STALL_SECONDS = 30.0
# After SIGTERM, requests have this long to end. Docker kills a process ten seconds after it.
STOP_SECONDS = 5.0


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
    store = service.context.store
    assert isinstance(store, SqliteStore)
    changes = StoreChanges(store.change_mark)
    sweeper = ResidentSweeper(
        service.context, changes, stopping, sweep_seconds, on_sweep, on_healthy_sweep
    )
    app = App(service)
    traffic: Traffic = {}
    monitoring = Monitoring(app, sweeper, traffic)
    app.pages |= {"/healthz": monitoring.health, "/metrics": monitoring.metrics}

    def ready(url: str) -> None:
        on_ready(url)
        threading.Thread(target=changes.watch, args=(stopping,), daemon=True).start()
        sweeper.start()

    try:
        listen(app, host, port, ready, traffic)
    finally:
        stopping.set()


def listen(
    app: App, host: str, port: int, on_ready: Callable[[str], None], traffic: Traffic | None = None
) -> None:
    """Run until SIGINT or SIGTERM. `on_ready` gets the URL; port 0 means any free one."""
    with _bind(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        run(_listen(app, listener, lambda: on_ready(url), {} if traffic is None else traffic))


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # `::` takes callers over IPv4 too.
        both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        return socket.create_server((str(where[0]), port), family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot listen on {host}:{port} ({error}); pick another --port") from None


async def _listen(
    app: App, listener: socket.socket, ready: Callable[[], None], traffic: Traffic
) -> None:
    files, log = _allow_files(), RequestLog(app)
    # Half are left for the requests that do not wait, such as the holders' renewals.
    scheduler = Scheduler(app, min(KEPT_REQUESTS, files // 2))

    def answered(request: HttpRequest, response: HttpResponse, seconds: float) -> None:
        totals = traffic.setdefault((known_path(app, request), response.status), [0, 0])
        totals[0] += 1
        totals[1] += seconds
        if response.status in REFUSED or request.path in WRITES:
            log.record(request, response)

    # A quarter of the files are left for the store and the sinks.
    connections = Connections(scheduler, answered, limit=files * 3 // 4)
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: loop.call_soon_threadsafe(stopping.set))
    server = await loop.create_server(connections.accept, sock=listener, backlog=1024)
    ready()
    while not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), 1)
        connections.end_stalled(STALL_SECONDS)
    server.close()
    scheduler.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(connections.finish(), STOP_SECONDS)


def _allow_files() -> int:
    """Each connection takes a file descriptor, and a shell's usual limit is 1,024 or 256."""
    wanted = 4 * KEPT_REQUESTS
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for files in (wanted, wanted // 2, hard):
        if soft == resource.RLIM_INFINITY or soft >= files:
            break
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
            soft = files
    return wanted if soft == resource.RLIM_INFINITY else min(wanted, soft)
