"""What `work` tells its command about a message, in variables and files."""

from watchbill.client.renewal import BaseLease
from watchbill.client.requests import request_for
from watchbill.client.steps import Steps
from watchbill.client.taking import persistently
from watchbill.fold.times import stamp
from watchbill.hold.streams import Streams
from watchbill.operations.catalog import CHECKPOINTS, DETAIL
from watchbill.operations.mail import Checkpoint, TakeReply


class Briefing:
    """The duties and the role's checkpoint are read again only when a take shows a change."""

    def __init__(self, lease: BaseLease, streams: Streams) -> None:
        self._lease, self._streams = lease, streams
        self._duties, self._revision = lease.claim.duties, -1
        self._checkpoint = lease.claim.checkpoint

    def variables_for(self, message: TakeReply) -> Steps[dict[str, str]]:
        yield from self._catch_up(message)
        own, streams = message.checkpoint, self._streams
        sections = [f"# Duties of {message.role}\n\n{self._duties}"] if self._duties else []
        if own:
            sections.append(_section("Checkpoint of this message", own))
        if self._checkpoint and not (own and own.number == self._checkpoint.number):
            sections.append(_section("Latest checkpoint of the role", self._checkpoint))
        briefing = "\n".join(f"{each.rstrip()}\n" for each in sections)
        streams.begin(message.body or "")
        return {
            "WATCHBILL_MESSAGE": message.name,
            "WATCHBILL_SENDER": message.sender or "",
            # No variable can hold a NUL.
            "WATCHBILL_TOPIC": (message.topic or "").replace("\0", ""),
            "WATCHBILL_ATTEMPT": str(message.attempt),
            "WATCHBILL_REPLY_TO": message.reply_to or "",
            "WATCHBILL_ANSWERS": message.answers or "",
            "WATCHBILL_BRIEFING": streams.write("briefing.md", briefing),
            "WATCHBILL_CHECKPOINT": streams.write("checkpoint", own.text if own else ""),
        }

    def _catch_up(self, message: TakeReply) -> Steps[None]:
        role = {"team": message.team, "role": message.role}
        if message.revision != self._revision:
            request = request_for(DETAIL, **role, events=1)
            self._duties = (yield from persistently(self._lease, DETAIL, request)).duties
            self._revision = message.revision
        if message.checkpoint_number != (self._checkpoint.number if self._checkpoint else 0):
            latest = request_for(CHECKPOINTS, **role, limit=1)
            page = yield from persistently(self._lease, CHECKPOINTS, latest)
            self._checkpoint = next(iter(page.rows), None)


def _section(title: str, saved: Checkpoint) -> str:
    return f"# {title}, saved by {saved.agent} at {stamp(saved.at)}\n\n{saved.text}"
