"""What a role's record knows of its mail. The messages themselves are stored apart.

A message that nobody has begun has no entry here, so the record does not grow with the backlog.
One that has been begun is in one of three states:

    Taken -> Free        Its holder returned it, or its tenure is over.
    Taken -> SetAside    The same, after too many failed attempts.
    Free -> Taken        A holder took it, once any backoff was over.

The entry goes when the message is done or archived, or has been moved to the set-aside mail.
"""

from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.record import Record
from watchbill.fold.roles.ending import FAILURES, Cause, Ending

# A tenure that ends in one of these ways has failed at whatever it had taken.
DISORDERLY = (*FAILURES, Cause.LAPSED, Cause.EVICTED, Cause.TAKEN_OVER)


class Taken(Record, frozen=True, kw_only=True, tag="taken"):
    agent: str
    token: int
    since: datetime
    # A retry of the request that took it gets the same message.
    request_id: str | None = None


class Free(Record, frozen=True, kw_only=True, tag="free"):
    not_before: datetime


class SetAside(Record, frozen=True, kw_only=True, tag="set_aside"):
    at: datetime


class Begun(Record, frozen=True, kw_only=True):
    name: str
    state: Taken | Free | SetAside
    # Only a counted message has this.
    sent_at: datetime | None = None
    attempts: int = 1
    failures: int = 0
    last_failure: str | None = None

    @property
    def counted(self) -> bool:
        return self.sent_at is not None

    def failed(self, why: str, at: datetime, limit: int, retry_at: datetime) -> "Begun":
        failures = self.failures + 1
        state = SetAside(at=at) if failures >= limit else Free(not_before=retry_at)
        return replace(self, state=state, failures=failures, last_failure=why)

    def is_free(self, now: datetime) -> bool:
        return isinstance(self.state, Free) and self.state.not_before <= now


class Oldest(Record, frozen=True, kw_only=True):
    name: str
    at: datetime


class Mailbox(Record, frozen=True, kw_only=True):
    # How many counted messages in the inbox have no entry, and the first of them.
    unbegun: int = 0
    first_unbegun: Oldest | None = None
    begun: tuple[Begun, ...] = ()
    # How many counted messages have been moved aside, and since when there has been one.
    moved_aside: int = 0
    aside_since: datetime | None = None
    # Why the latest of them failed, until any of them leaves.
    aside_failure: str | None = None
    # The next message's name must sort after this one.
    last_sent: str | None = None

    def entry(self, name: str) -> Begun | None:
        return next((each for each in self.begun if each.name == name), None)

    def taken_by(self, token: int | None) -> list[Begun]:
        """In the order in which they were taken."""
        return [each for each, taken in self.taken if taken.token == token]

    @property
    def taken(self) -> list[tuple[Begun, Taken]]:
        return [(each, each.state) for each in self.begun if isinstance(each.state, Taken)]

    @property
    def _to_move(self) -> list[tuple[Begun, SetAside]]:
        """A lapse can set a message aside, and it is moved only by the next write of mail."""
        return [(e, e.state) for e in self.begun if e.counted and isinstance(e.state, SetAside)]

    @property
    def waiting(self) -> int:
        """The counted messages that nobody has taken, and that are not set aside."""
        return self.unbegun + sum(e.counted and isinstance(e.state, Free) for e in self.begun)

    @property
    def undone(self) -> int:
        return self.waiting + sum(each.counted for each, _ in self.taken)

    @property
    def oldest_at(self) -> datetime | None:
        """When the oldest counted message was sent that is neither done nor set aside."""
        times = [e.sent_at for e in self.begun if e.sent_at and not isinstance(e.state, SetAside)]
        return min([*times, self.first_unbegun.at] if self.first_unbegun else times, default=None)

    @property
    def first_counted(self) -> str | None:
        names = [each.name for each in self.begun if each.counted]
        return min([*names, self.first_unbegun.name] if self.first_unbegun else names, default=None)

    @property
    def set_aside(self) -> int:
        return self.moved_aside + len(self._to_move)

    @property
    def set_aside_since(self) -> datetime | None:
        return self.aside_since or min((state.at for _, state in self._to_move), default=None)

    @property
    def set_aside_for(self) -> str | None:
        """The last failure of the message that was set aside last, if that is known."""
        return self._to_move[-1][0].last_failure if self._to_move else self.aside_failure

    def with_entry(self, entry: Begun) -> "Mailbox":
        return replace(self, begun=(*self.without(entry.name).begun, entry))

    def without(self, name: str) -> "Mailbox":
        return replace(self, begun=tuple(each for each in self.begun if each.name != name))

    def kept_by(
        self, working: Collection[int | None], ending: Ending | None, at: datetime, limit: int
    ) -> "Mailbox":
        """Free what any token that is not `working` had taken. `ending` is the tenure's that ended.

        There is no backoff here, since a successor should find the work as soon as it arrives.
        """
        mailbox = self
        for entry, taken in self.taken:
            if taken.token in working:
                continue
            if ending and ending.token == taken.token and ending.cause in DISORDERLY:
                entry = entry.failed(f"the tenure of {taken.agent}: {ending.how}", at, limit, at)
            else:
                entry = replace(entry, state=Free(not_before=at))
            mailbox = mailbox.with_entry(entry)
        return mailbox


NO_MAIL = Mailbox()


class LastCheckpoint(Record, frozen=True, kw_only=True):
    """A checkpoint without its text, which is stored apart so that a refresh stays cheap."""

    number: int
    agent: str
    at: datetime


class Checkpoint(LastCheckpoint, frozen=True, kw_only=True):
    text: str
    # Set on the copy that goes with a message.
    message: str | None = None
    # An agent host's own summary. Its number is that of the checkpoint that it follows, or 0.
    automatic: bool = False
