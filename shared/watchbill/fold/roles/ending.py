"""How a tenure ended, and what a role remembers of that."""

from datetime import datetime

from watchbill.fold.record import OpenEnum, Record


class Cause(OpenEnum):
    RELEASED = "released"
    HANDED_OFF = "handed_off"
    LAPSED = "lapsed"
    EVICTED = "evicted"
    TAKEN_OVER = "taken_over"
    DELETED = "deleted"
    # A new document shortened the SLA, or made the role exclusive.
    REDEFINED = "redefined"
    RESTORED = "restored"
    # The lease of a hold lapsed because the service was down.
    OUTAGE = "outage"
    # The rest are failures. This one is its holder's own word.
    FAILED = "failed"
    EXITED = "exited"
    RAISED = "raised"
    STALLED = "stalled"
    # The lease of a hold lapsed.
    VANISHED = "vanished"


FAILURES = (Cause.FAILED, Cause.EXITED, Cause.RAISED, Cause.STALLED, Cause.VANISHED)


class Ending(Record, frozen=True, kw_only=True):
    agent: str
    until: datetime
    # Formats 1 and 2 did not record when the tenure began.
    since: datetime | None = None
    summary: str = ""
    # Its holder went silent.
    lapsed: bool = False
    # Format 1 did not record it.
    cause: Cause | None = None
    token: int | None = None
    exit_code: int | None = None
    # Whoever released it or handed it off gave its token or session, and not only its id.
    proven: bool = False
    # The successor in a handoff.
    to: str | None = None
    # The end of what a failed tenure printed. A role keeps it only for its last failure.
    output: str = ""

    @property
    def resumable(self) -> bool:
        """Whether its lease only ran out, and nobody meant it to end."""
        return self.cause in (Cause.LAPSED, Cause.OUTAGE, Cause.VANISHED)

    @property
    def how(self) -> str:
        """A few words for a person."""
        cause = self.cause or (Cause.LAPSED if self.lapsed else None)
        return (cause_words(cause, self.exit_code) if cause else "ended") + (
            f" to {self.to}" if self.to else ""
        )


class Running(Record, frozen=True, kw_only=True):
    """A tenure under a hold. Each renewal lets its work run for `seconds` more."""

    agent: str
    token: int | None
    session: str
    # It is 0 if the tenure has ended, and only its work may run on.
    seconds: float = 0
    exclusive: bool = False
    # Its hold may keep no deadline, and so run on for longer.
    runs_on: bool = False


class Failures(Record, frozen=True, kw_only=True):
    """The tenures that have failed in a row."""

    count: int
    since: datetime
    last: Ending
    # How long the longest of them lasted.
    longest_seconds: float = 0
    # A later tenure has lasted far longer, so the role is not failing unless that one fails too.
    outlasted: bool = False


def failure_words(count: int, last: Ending) -> str:
    tenures = (
        f"{count} tenures in a row have failed, the last" if count > 1 else "a tenure has failed,"
    )
    return f"{tenures} by {last.agent} ({last.how})"


def cause_words(cause: Cause, exit_code: int | None) -> str:
    if cause is Cause.EXITED and exit_code is not None:
        return f"exit code {exit_code}"
    return cause.replace("_", " ")
