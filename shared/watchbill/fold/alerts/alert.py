"""What sinks are told, and which sinks are told."""

import hashlib
from datetime import datetime
from textwrap import indent
from typing import Annotated
from urllib.parse import quote

import msgspec

from watchbill.fold.alerts.conditions import VACANT, condition
from watchbill.fold.names import arguments, identity
from watchbill.fold.record import Record
from watchbill.fold.roles.ending import Cause, cause_words
from watchbill.fold.roles.question import Asking
from watchbill.fold.text import printable
from watchbill.fold.times import age, stamp

# An alert's kind is that of a row in `conditions/`, or one of these.
RECOVERED = "recovered"
ACKNOWLEDGED = "acknowledged"
# `sinks test` sends this kind. It is about no real role, and is never stored.
TEST = "test"


class LeftOut(Record, frozen=True, kw_only=True):
    """A count of incidents whose alerts an outbox had no room for."""

    incidents: int
    since: datetime
    until: datetime

    def __str__(self) -> str:
        period = f"from {stamp(self.since)} to {stamp(self.until)}"
        return f"a full outbox left out {self.incidents} incident(s) {period}"


class Alert(Record, frozen=True, kw_only=True):
    id: str
    kind: str
    team: str
    role: str
    at: datetime
    # Who this step of the chain pages or, for news of an incident, all who heard of it.
    recipients: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    # When the trouble began.
    since: datetime | None = None
    # The same for every alert about one incident, its recovery included.
    incident: str | None = None
    # The last holder, the contestants, who acknowledged, or the new holder if there is one.
    agents: tuple[str, ...] = ()
    detail: str = ""
    # For a recovery or an acknowledgement, the kind of its incident.
    about: str = VACANT.kind
    # The step of the chain, where 0 is the maintainer.
    step: int = 0
    # How many acknowledgements of its incident have run out.
    acks_expired: int = 0
    flapping: bool = False
    # Its incident came from a backup, so more acknowledgements may have run out than it counts.
    restored: bool = False
    # The recipients for whom no sink takes this page.
    unreached: tuple[str, ...] = ()
    # A replacement is having its try, so the alert is only for its recipients' own sinks.
    replacing: bool = False
    # How the last tenure ended, and its holder's last summary.
    cause: Cause | None = None
    exit_code: int | None = None
    summary: str = ""
    # The end of what a failed tenure printed.
    output: str = ""
    runbook: str | None = None
    severity: str | None = None
    # Who is paged next and when, unless it is acknowledged or ends.
    next: str | None = None
    next_at: datetime | None = None
    # What a link needs to show and acknowledge this incident, or to answer its question.
    ack_token: str | None = None
    question: Asking | None = None
    # Where people reach the service. Only a sink's copy has it: any key can read an inbox.
    public_url: str | None = None
    # Set if this is all that a sink hears of its incident, and of some before it.
    left_out: LeftOut | None = None
    # Digests of the sink's addresses that have it already, when others refused it.
    reached: tuple[str, ...] = ()

    @property
    def board_url(self) -> str | None:
        if self.public_url is None or self.kind == TEST:
            return None
        # With the token, the board sends a reader who has no key on to the incident's own page.
        alert = f"&alert={self.ack_token}" if self.ack_token else ""
        return f"{self.public_url}/{board_fragment(self.team, self.role)}{alert}"

    @property
    def ack_url(self) -> str | None:
        token = self.ack_token if self.is_page else None
        return self.public_url and token and f"{self.public_url}/ack?token={token}"

    @property
    def is_page(self) -> bool:
        """Whether it reports trouble, and not news of an incident."""
        return self.kind not in (RECOVERED, ACKNOWLEDGED)

    @property
    def trouble(self) -> str:
        return self.kind if self.is_page else self.about

    @property
    def headline(self) -> str:
        """One line of plain text. It holds users' names, so each sink escapes it its own way."""
        flapping = "; it is flapping" if self.flapping and self.is_page else ""
        return self._news + flapping + (f"; {self.left_out}" if self.left_out else "")

    @property
    def _news(self) -> str:
        role = f"Role {self.role} in team/{self.team}"
        lasted = age(self.since or self.at, self.at)
        agents = ", ".join(self.agents)
        row = condition(self.trouble)
        if self.kind == TEST:
            return f"This is a test of sink {self.detail}, and no role needs attention"
        if self.kind == RECOVERED:
            return f"{role} {row.recovery_headline(lasted, agents, self.detail)}"
        if self.kind == ACKNOWLEDGED:
            note = f": {self.detail}" if self.detail else ""
            return f"{role} is {self.about}, and {agents} has acknowledged it{note}"
        return f"{role} {row.headline(lasted, agents, self.detail)}"

    @property
    def particulars(self) -> list[str]:
        """The lines that follow the headline, for a person."""
        cause = cause_words(self.cause, self.exit_code) if self.cause else ""
        explanation = condition(self.kind).explanation(cause, self.detail)
        lines = [explanation] if explanation else []
        if self.question and self.question.options:
            lines.append(f"Options: {printable(', '.join(self.question.options))}")
        if self.summary:
            lines.append(f"Last summary: {self.summary}")
        if self.flapping and self.is_page:
            lines.append(
                "It came back within an hour. Its recovery is sent once one has lasted an hour."
            )
        if self.unreached:
            lines.append(f"Not paged, for lack of a sink: {', '.join(self.unreached)}.")
        if self.runbook:
            lines.append(f"Runbook: {self.runbook}")
        if self.next and self.next_at:
            lines.append(f"Next page: {self.next} at {stamp(self.next_at)}.")
        return lines

    @property
    def advice(self) -> str:
        """The command that deals with it."""
        target = arguments(self.team, self.role)
        if self.kind == TEST:
            return "watchbill sinks list"
        if self.question:
            return f"watchbill answer --question {self.question.id} {target} ANSWER"
        return f"watchbill {'alerts ack' if self.is_page else 'roles status'} {target}"

    def notice(self) -> str:
        """The alert as an inbox gets it."""
        purpose = "answer" if self.question else "take it on"
        take = f"To {purpose}:\n\n    {self.advice}" if self.is_page else ""
        output = self.output and f"Its output ended:\n\n{indent(self.output, '    ')}"
        paragraphs = (f"{self.headline}.", "\n".join(self.particulars), output, take)
        return "\n\n".join(filter(None, paragraphs)) + "\n"


def board_fragment(team: str, role: str) -> str:
    """It names the team, since the board may have a key for another with a role of this name."""
    return f"#role={quote(role, safe='')}&team={quote(team, safe='')}"


def alert_id(team: str, role: str, *occasion: object) -> str:
    """The same for the same occasion, whichever sweeper comes to it."""
    text = "\n".join([identity(team), identity(role), *map(str, occasion)])
    return "wb_" + hashlib.sha256(text.encode()).hexdigest()[:32]
