"""Waking a model that is between turns. It keeps the news until the model has been given it."""

import time
from contextlib import suppress

from watchbill.fold.errors import WatchbillError
from watchbill.hosts.conversation import Conversation
from watchbill.hosts.words import DOORBELL

# A host that has not begun a turn this long after there was news is not listening.
UNHEARD_SECONDS = 60.0


class Bell:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._news: list[str] | None = None
        self._rung, self._waiter, self._since = False, object(), 0.0

    @property
    def has_news(self) -> bool:
        return self._news is not None

    @property
    def unheard(self) -> bool:
        turns = self._conversation.turns
        waited = time.monotonic() - max(self._since, turns.heard_at)
        return self.has_news and turns.between_turns and waited > UNHEARD_SECONDS

    def add(self, news: list[str]) -> None:
        with self._conversation.changed:
            self._news, self._since = [*(self._news or ()), *news], time.monotonic()
            self._conversation.notify()

    def take(self) -> list[str]:
        with self._conversation.changed:
            news, self._news, self._rung = self._news or [], None, False
            return news

    def ring_by_hook(self) -> list[str] | None:
        """The hook carries the news, which the host then marks as coming from no person."""
        with self._conversation.changed:
            if not self._wait():
                return None
            news, self._news = self._news, []
            return news

    def _wait(self) -> bool:
        """Returns True when it is time to ring, or False if a newer caller has taken over."""
        conversation = self._conversation
        with conversation.changed:
            self._waiter = mine = object()
            conversation.notify()
            conversation.until(lambda: self._waiter is not mine or self._due())
            if rings := self._waiter is mine and not conversation.closed:
                self._rung = True
            return rings

    def ring_by_command(self) -> None:
        """The host shows this as a prompt, so it has nobody's words. The turn fetches the news."""
        conversation = self._conversation
        while self._wait():
            with suppress(WatchbillError):
                conversation.host.ring(conversation.arguments, conversation.id, DOORBELL)
                continue
            time.sleep(UNHEARD_SECONDS / 4)
            self._rung = False

    def _due(self) -> bool:
        return self.has_news and not self._rung and self._conversation.turns.between_turns
