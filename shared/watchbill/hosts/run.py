"""What `watchbill run` adds to `hold`: the plugin, for one session."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from watchbill.client import steps
from watchbill.client.client import Client, Lease
from watchbill.client.waiting import Grant
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.fold.presence import ActivityState
from watchbill.hold.daemons import host_index, kept_below, program_name
from watchbill.hold.run import HoldRun
from watchbill.hold.supervisor import Supervisor
from watchbill.hosts.host import NAME
from watchbill.hosts.plugin import HOSTS, Binding, Plugin
from watchbill.operations.catalog import BEAT
from watchbill.operations.leases import ClaimRequest
from watchbill.operations.presence import BeatRequest

LOOK_SECONDS = 10.0
_UNATTENDED = "Watchbill's plugin is not running in its host, which may be showing a dialog"


class HostRun(HoldRun):
    # The attendant ends the shell commands and shuts the gate at once. This lets it tell the model.
    notice_seconds = 2.0

    def __init__(
        self, client: Client, request: ClaimRequest, note: Callable[[str], None], stay: bool
    ) -> None:
        super().__init__(client, request, note)
        self._stay = stay

    def run(self, command: Sequence[str], wait_seconds: float, progress: float | None) -> int:
        if (at := host_index(command)) is None:
            raise BadInput(f"run starts claude or codex, and not {command[0]!r}; use `hold` for it")
        host = next(each for each in HOSTS.values() if each.program == program_name(command[at]))
        launcher, given = command[: at + 1], kept_below(command)[at + 1 :]
        if not any(NAME in word for word in given):
            self._note(
                f"to let the model use Watchbill's tools unasked, add {host.allow_by_option}"
            )
        request = self._request
        role = Binding(
            project="/", team=request.team, role=request.role, agent=request.agent, stay=self._stay
        )
        with tempfile.TemporaryDirectory(prefix="watchbill-run-") as folder:
            self._plugin = plugin = Plugin(host, Path(folder))
            plugin.write()
            plugin.bind(role)
            code = super().run(
                host.with_plugin(launcher, given, plugin.folder), wait_seconds, progress
            )
            if code == 0 and not plugin.started.exists():
                self._note(
                    f"warning: {host.title} never ran Watchbill's hooks, so it had no briefing"
                )
        return code

    @contextmanager
    def _tenure(self, supervisor: Supervisor, grant: Grant) -> Iterator[Lease]:
        with super()._tenure(supervisor, grant) as lease:
            # The session may take mail at any time, so it never rides out an outage.
            lease.stake()
            steps.in_background(partial(self._watch_attendant, lease))
            yield lease

    def _watch_attendant(self, lease: Lease) -> None:
        """A host that has run no hook, or whose attendant has died, must not read as healthy."""
        claim = lease.claim
        beat = BeatRequest(
            team=claim.team,
            agent=claim.agent,
            roles=(claim.role,),
            session=claim.session,
            activity=ActivityState.BLOCKED,
            reason=_UNATTENDED,
        )
        while not lease.wait(LOOK_SECONDS):
            with suppress(WatchbillError, OSError):
                started = self._plugin.started
                if not (started.exists() and psutil.pid_exists(int(started.read_text()))):
                    steps.run(steps.call(BEAT, beat), self._client.backend)
