"""The client that the verbs call. Its sessions are files, and its warnings may name flags."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from watchbill.cli.terminal.output import note, warn
from watchbill.client import settings
from watchbill.client.client import Client
from watchbill.client.requests import request_for
from watchbill.client.sessions import LeaseKey, Sessions, given_session, new_session
from watchbill.fold.errors import NotFound, WatchbillError
from watchbill.fold.notes import Noted, Remark, for_command
from watchbill.fold.roles.question import QuestionStatus
from watchbill.operations import catalog
from watchbill.operations.base import Backend, ReplyT, all_rows
from watchbill.operations.inbox import Sent
from watchbill.private_file import write_private


class CommandClient(Client):
    """The agent and sessions are read on first use, so a bad one fails only verbs that need it."""

    _obstacle: object = None

    def __init__(self, agent: str | None = None, backend: Backend | None = None) -> None:
        self.backend, self._given_agent = backend or settings.backend(), agent
        if endpoints := getattr(self.backend, "endpoints", None):
            endpoints.home = settings.home

    @cached_property
    def agent(self) -> str:  # type: ignore[override]
        return settings.agent(self._given_agent)

    @cached_property
    def sessions(self) -> Sessions:  # type: ignore[override]
        return HomeSessions(given_session())

    def has_roles(self, team: str) -> bool:
        """Of the lists of roles, timelines have the shortest pages. A second has little history."""
        request = request_for(catalog.TIMELINES, team=team, since="1s")
        return next(all_rows(self.backend, catalog.TIMELINES, request), None) is not None

    def require_role(self, team: str, role: str) -> None:
        """For a verb that has found nothing, since that must not hide a mistyped name."""
        found = self.status(team, role)
        if not found.exists:
            near = (each.text() for each in found.notes if each.remark is Remark.NEAR_MATCHES)
            raise NotFound(f"no role {role} in team/{team}; {next(near, 'check the name')}")

    def _waiting(self, obstacle: WatchbillError) -> None:
        if (kind := (type(obstacle), obstacle.note and obstacle.note.kind)) != self._obstacle:
            self._obstacle = kind
            note(f"waiting: {obstacle.for_command()}")

    def _sent(self, sent: Sent) -> None:
        warn(sent.warnings)
        note(f"sent {sent.name} to {sent.to}; waiting for the reply")

    def _asked(self, question: QuestionStatus) -> None:
        note(f"asked question {question.id}; waiting for the answer")

    def _worded(self, reply: ReplyT) -> ReplyT:
        return for_command(reply) if isinstance(reply, Noted) else reply

    def _log(self, warning: object) -> None:
        """A verb prints the warnings in its reply instead."""


class HomeSessions(Sessions):
    """Commands that share a home are one session, unless `$WATCHBILL_SESSION` names another."""

    if_free_refreshes_a_hold = True

    def remember(self, key: LeaseKey, session: str) -> None:
        if not self.given:
            with _folder() as folder:
                write_private(folder / _file_name(key), session)

    def _recall(self, key: LeaseKey) -> str:
        if self.given:
            return self.given
        with _folder() as folder:
            won, usual = folder / _file_name(key), folder / "home"
            if won.exists():
                return won.read_text()
            if not usual.exists():
                # Commands that race to make the file all get one session.
                with suppress(FileExistsError):
                    write_private(usual, new_session(), replace=False)
            return usual.read_text()


@contextmanager
def _folder() -> Iterator[Path]:
    home = settings.home()
    try:
        yield home / "sessions"
    except OSError as error:
        raise WatchbillError(
            f"cannot keep a session under {home} ({error.strerror}); set WATCHBILL_HOME to a "
            "folder that can be written, or set WATCHBILL_SESSION"
        ) from None


def _file_name(key: LeaseKey) -> str:
    return hashlib.sha256("\n".join(key).encode(errors="replace")).hexdigest()[:32]
