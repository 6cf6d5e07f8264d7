"""One session in its role. It answers the hooks from memory, while its threads do the waiting."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import msgspec

from watchbill.client.client import Client
from watchbill.client.deadlines import Progress
from watchbill.client.taking import shortened
from watchbill.client.waiting import Outcome
from watchbill.fold.errors import WatchbillError
from watchbill.fold.limits import DOCUMENT_BYTES, REASON_BYTES
from watchbill.fold.presence import ActivityState
from watchbill.hosts import channel, processes, words
from watchbill.hosts.bell import Bell
from watchbill.hosts.conversation import TERM_SECONDS, Conversation
from watchbill.hosts.host import IDLE, Event, Json, Report
from watchbill.hosts.mail import Postman
from watchbill.hosts.plugin import Binding, Plugin
from watchbill.hosts.seat import RETRY_SECONDS, STARTING, Seat, Standing, State
from watchbill.operations.inbox import InboxMessage
from watchbill.private_file import write_private

LOOK_SECONDS = 0.5
# A hook waits this long for the answer to a claim. Claude Code allows 30 seconds at a prompt.
CLAIM_SECONDS = 10.0
# A model that ran into a limit is woken this often, to see whether the limit has lifted.
LIMITED_SECONDS = 300.0
_UNHEARD = Report(ActivityState.BLOCKED, "its host does not wake for mail; give it a prompt")


class Memory(msgspec.Struct):
    """What outlasts the attendant, which a host starts again if it dies."""

    host_pid: int
    standing: Standing


class Session:
    def __init__(
        self, plugin: Plugin, role: Binding, client: Client, conversation: Conversation, key: str
    ) -> None:
        self._plugin, self._role, self._client, self._key = plugin, role, client, key
        self._conversation, self._bell = conversation, Bell(conversation)
        self.seat = Seat(client, role, self._on_standing, self._stop_work)
        self._postman, self._progress = Postman(client, role, self._deliver), Progress(0)
        self._stays_open = plugin.host.stays_open(conversation.arguments)
        self._kept_open = role.stay and not self._stays_open
        # The standing that the model last heard of, and whether it is waiting to hear of another.
        self._told: Standing | None = None
        self._paused = False

    def answer(self, event: Event) -> Json:
        """The hook's output."""
        name, main = event.hook_event_name, not event.agent_id
        if name == channel.WAIT:
            news = self._bell.ring_by_hook() if self._stays_open else None
            return {"ring": self._fitted(news)} if news else {}
        self._hear(event)
        asked = event.prompt.strip().casefold() == words.CLAIM_PHRASE
        if main and asked:
            self.seat.ask_again()
        if main and (asked or name == "SessionStart"):
            self._told = None
        self._conversation.until(lambda: self.seat.standing.why != STARTING.why, CLAIM_SECONDS)
        match name:
            case "PreToolUse":
                return self._gate(event)
            case "PermissionRequest":
                return self._guard_dialog(event)
            case "SessionStart" | "UserPromptSubmit" | "PostToolUse" | "PostToolBatch" if main:
                return self._tell(name)
            case "PostCompact" if main:
                self._save_summary(event.compact_summary)
            case "Stop" if main and self._kept_open:
                return self._stay(event)
        return {}

    def close(self) -> None:
        conversation, standing = self._conversation, self.seat.standing
        conversation.closed = True
        conversation.notify()
        if standing.state is not State.OUTSIDE and standing.tenure and not self.seat.under_hold:
            ended = conversation.end_commands(grace=0)
            died = not processes.is_alive(conversation.process)
            if not ended or (conversation.turns.calls_open and not died):
                return
            crashed = died and not conversation.turns.between_turns
            self.seat.close(Outcome("failed") if crashed else Outcome())
        if standing.state is not State.LOST:
            self._memory.unlink(missing_ok=True)

    # Hooks

    def _hear(self, event: Event) -> None:
        with self._conversation.changed:
            known_as = self._conversation.id
            self._conversation.hear(event)
            self._progress.show()
            if not known_as:
                self._start()
            elif known_as != self._conversation.id:
                self._memory.with_stem(known_as).unlink(missing_ok=True)
                self._remember(self.seat.standing)

    def _gate(self, event: Event) -> Json:
        if (reason := self._refusal()) is None:
            return {}
        with self._conversation.changed:
            self._conversation.turns.close(event)
        return words.refusal(reason)

    def _guard_dialog(self, event: Event) -> Json:
        """The gate is not asked again after a person approves, so a loss must close the dialog."""
        conversation = self._conversation
        if conversation.host.can_close_dialog(event):
            conversation.until(lambda: self._refusal() or not conversation.turns.in_dialog)
        if (reason := self._refusal()) is None:
            return {}
        return words.output("PermissionRequest", decision={"behavior": "deny", "message": reason})

    def _refusal(self) -> str | None:
        standing = self.seat.standing
        if standing.state in (State.HELD, State.OUTSIDE):
            return None
        self._paused = True
        return words.standing_words(self._role, standing, self.seat.under_hold)

    def _tell(self, name: str) -> Json:
        notice, text = self._unheard(self._bell.take() if name == "UserPromptSubmit" else [])
        told = words.output(name, additionalContext=text) if text else {}
        return {**told, "systemMessage": notice} if notice else told

    def _unheard(self, news: list[str]) -> tuple[str | None, str]:
        """Any change of standing, which the person is shown too, and all that the model is owed."""
        standing, told = self.seat.standing, self._told
        notice, self._told = None, standing
        if told is None or (told.state, told.tenure) != (standing.state, standing.tenure):
            notice = words.standing_words(self._role, standing, self.seat.under_hold)
            self._paused, held = standing.state is State.IN_DOUBT, standing.state is State.HELD
            news = [notice, *(words.briefing(self._client, self._role) if held else ()), *news]
        return notice, self._fitted(news)

    def _fitted(self, news: list[str]) -> str:
        if len(whole := "\n\n".join(news)) <= words.BRIEFING_CHARACTERS:
            return whole
        write_private(path := channel.address(self._key, f"{time.time_ns()}.txt"), whole)
        return words.fitted(news, str(path))

    def _save_summary(self, summary: str) -> None:
        if summary.strip() and self.seat.standing.state is State.HELD:
            text = shortened(summary, DOCUMENT_BYTES)
            self._client.checkpoint_save(self._role.team, self._role.role, text, automatic=True)

    def _stay(self, stop: Event) -> Json:
        """A headless host exits after its turn, so the turn's last hook waits for more work."""
        over = (State.LOST, State.OUTSIDE)
        self._conversation.until(lambda: self._bell.has_news or self.seat.standing.state in over)
        if not self._bell.has_news:
            return {}
        self._hear(Event(hook_event_name="UserPromptSubmit", session_id=stop.session_id))
        _, text = self._unheard(self._bell.take())
        return {"decision": "block", "reason": f"{words.DOORBELL}\n\n{text}"}

    # The role

    def _start(self) -> None:
        earlier = None
        with suppress(OSError, msgspec.DecodeError):
            memory = msgspec.json.decode(self._memory.read_bytes(), type=Memory)
            # A conversation can be resumed in a second window, which must not share its tenure.
            same_host = memory.host_pid == self._conversation.process.pid
            earlier = memory.standing if same_host or memory.standing.state is State.LOST else None
        self.seat.start(earlier)
        if self.seat.under_hold:
            write_private(self._plugin.started, str(os.getpid()))
        jobs: list[Callable[[], None]] = [self._keep_reporting]
        if self._stays_open or self._kept_open:
            fetches = (self._postman.fetch_for_role, self._postman.fetch_for_agent)
            jobs += (partial(self._keep_fetching, each) for each in fetches)
        if self._stays_open and self._plugin.host.rings_by_command:
            jobs.append(self._bell.ring_by_command)
        for job in jobs:
            Thread(target=job, daemon=True).start()

    def _on_standing(self, standing: Standing) -> None:
        self._remember(standing)
        self._postman.forget_tenure()
        if standing.state is State.HELD and self._paused:
            self._bell.add([words.CARRY_ON])
        elif standing.state in (State.LOST, State.OUTSIDE):
            self._bell.take()
        self._conversation.notify()

    def _remember(self, standing: Standing) -> None:
        if self.seat.under_hold or self._conversation.closed:
            return
        memory = Memory(self._conversation.process.pid, standing)
        # A full disk must not keep the session from hearing of a loss.
        with suppress(OSError):
            write_private(self._memory, msgspec.json.encode(memory).decode())
            write_private(channel.address(self._key, "env"), self._role.exports(standing.tenure))

    @property
    def _memory(self) -> Path:
        return self._plugin.root / "sessions" / f"{self._conversation.id}.json"

    def _stop_work(self, deadline: float) -> bool:
        conversation = self._conversation
        if conversation.stop_work(deadline) or self.seat.under_hold:
            return True
        # A successor is about to start, and the call that is still open is within the host.
        return processes.end([conversation.process], TERM_SECONDS) and conversation.end_commands(0)

    # Threads

    def _wants_mail(self) -> bool:
        idle = self._conversation.report == IDLE and not self._bell.has_news
        return idle and self.seat.standing.state is State.HELD

    def _deliver(self, messages: list[InboxMessage]) -> bool:
        with self._conversation.changed:
            if wanted := self._wants_mail():
                self._bell.add([part for each in messages for part in words.letter(each)])
            return wanted

    def _keep_fetching(self, fetch: Callable[[], None]) -> None:
        while True:
            self._conversation.until(self._wants_mail)
            if self._conversation.closed:
                return
            try:
                fetch()
            except WatchbillError:
                time.sleep(RETRY_SECONDS)

    def _keep_reporting(self) -> None:
        conversation, said = self._conversation, None
        while not conversation.closed:
            conversation.look()
            report = _UNHEARD if self._bell.unheard else conversation.report
            standing = self.seat.standing
            if conversation.turns.between_turns or conversation.turns.in_dialog:
                # Waiting for mail or for a person is no stall.
                self._progress.show()
            quiet = time.monotonic() - conversation.turns.heard_at
            limited = report.state is ActivityState.LIMITED and quiet > LIMITED_SECONDS
            if limited and not self._bell.has_news:
                self._bell.add([words.CARRY_ON])
            if standing.state is State.HELD and said != (report, standing.tenure):
                with suppress(WatchbillError):
                    self._beat(report)
                    said = (report, standing.tenure)
            time.sleep(LOOK_SECONDS)

    def _beat(self, report: Report) -> None:
        team, roles = self._role.team, [self._role.role]
        reason = shortened(" ".join(report.reason.split()), REASON_BYTES)
        if self._client.beat(team, roles=roles, activity=report.state, reason=reason).unknown:
            raise WatchbillError("the role could not be read")
