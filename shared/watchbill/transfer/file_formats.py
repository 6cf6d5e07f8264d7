"""Leases, presence, markers and messages, to and from their files."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

import msgspec

from watchbill.documents.fields import PRODUCER, Fields, render
from watchbill.documents.markdown import as_text
from watchbill.documents.paths import agent_files
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.errors import BadInput
from watchbill.fold.inbox import Handled, Message
from watchbill.fold.presence import Activity, Engagement, Mode, Presence
from watchbill.fold.record import Record, Shape
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Lease
from watchbill.fold.times import EPOCH, NEVER, parse_time
from watchbill.operations.flat_role import FlatLease
from watchbill.transfer.strict_yaml import is_okf

UNKNOWN_SENDER = "unknown"

_MESSAGE_NAME = re.compile(
    r"(?:([0-9]{8}-[0-9]{6})(?:n[0-9]{6})?_)?(?:([^_]+)_(?=.))?(.*?)(?:\.md)?", re.DOTALL
)


def lease_files(role: Role) -> dict[str, Lease]:
    leases = {lease.agent: lease for lease in role.leases}
    return {name: leases[agent] for name, agent in agent_files(leases).items()}


def write_lease(role: str, lease: Lease) -> str:
    """The file omits the session, which would let any reader act as the holder."""
    fields = {
        "type": "Lease",
        "title": f"{role} lease — {lease.agent}",
        "agent": lease.agent,
        "timestamp": lease.refreshed_at,
        "summary": lease.summary,
    }
    return render(fields, lease.refreshed_at, f"Holding {as_text(role)}.\n")


def read_lease(text: str, source: str) -> FlatLease:
    fields = Fields(text, source)
    at = fields.required_time()
    return FlatLease(
        agent=fields.required("agent"),
        since=at,
        refreshed_at=at,
        session=fields.text("nonce") or "",
        summary=fields.text("summary") or "",
    )


def write_presence(presence: Presence) -> str:
    engagement = presence.engagement
    return render(
        {
            "type": "Presence",
            "title": f"presence — {presence.agent}",
            "agent": presence.agent,
            "workstreams": presence.workstreams,
            "summary": presence.summary,
            "timestamp": presence.last_seen,
            "activity": _as_json(presence.activity),
            "engagement": (
                {"mode": engagement.mode.value, "until": engagement.until} if engagement else None
            ),
        },
        presence.last_seen,
        f"# Presence: {as_text(presence.agent)}\n",
    )


def read_presence(text: str, source: str, now: datetime | None = None) -> Presence:
    """With `now`, the file's own timestamp is not needed."""
    fields = Fields(text, source)
    listed = fields.value("workstreams") or []
    workstreams = [listed] if isinstance(listed, str) else listed
    if isinstance(workstreams, dict) or any(isinstance(each, list | dict) for each in workstreams):
        raise fields.fault("workstreams", "workstreams is not a list of names; write it as [a, b]")
    return Presence(
        activity=_from_json(fields, "activity", Activity),
        agent=fields.required("agent"),
        last_seen=now or fields.required_time(),
        workstreams=tuple(each for each in workstreams if isinstance(each, str)),
        summary=fields.text("summary") or "",
        engagement=_engagement(fields),
    )


def _engagement(fields: Fields) -> Engagement | None:
    value = fields.value("engagement")
    if value is None:
        return None
    keys = value if isinstance(value, dict) else {"mode": value}
    mode, until = str(keys.get("mode")).lower(), keys.get("until")
    try:
        if mode not in tuple(Mode):
            raise BadInput(f"engagement mode {mode[:40]!r} is unknown; use {', '.join(Mode)}")
        ends = parse_time("until", str(until)) if until and mode == Mode.SESSION else None
    except BadInput as error:
        raise fields.fault("engagement", str(error)) from None
    return Engagement(mode=Mode(mode), until=ends)


def marker_day(stem: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(stem)).isoformat() == stem and day >= EPOCH.date():
            return day
    raise BadInput(f"{stem[:40]!r} is not a day; name a marker as in 2031-08-05.md, in UTC")


def write_marker(marker: Marker) -> str:
    """Uploaded text is the whole file if it reads back as this marker, and else the body."""
    text = marker.text
    if text and is_okf(text) and read_marker(text, "", marker.role, marker.day) == marker:
        return text
    return render(
        {
            "type": "Escalation",
            "role": marker.role,
            "timestamp": marker.at,
            "uploaded": None if marker.text is None else "as the body",
        },
        marker.at,
        "escalated\n" if marker.text is None else marker.text,
    )


def read_marker(text: str, source: str, role: str, day: date) -> Marker:
    """A marker's day comes from its file's name, so any text is accepted."""
    at = datetime(day.year, day.month, day.day, tzinfo=UTC)
    try:
        fields = Fields(text, source)
        stated, uploaded = fields.time() or at, fields.value("uploaded")
    except BadInput:
        return Marker(role=role, day=day, at=at, text=text)
    if not fields.ours:
        return Marker(role=role, day=day, at=stated if stated.date() == day else at, text=text)
    return Marker(role=role, day=day, at=stated, text=fields.document.body if uploaded else None)


def write_message(message: Message) -> str:
    """A body that is valid OKF is the whole file, if that reads back as this message."""
    body = message.body
    whole = PRODUCER not in body and is_okf(body)
    if whole and named_message(message.member, message.name, body, NEVER) == message:
        return body
    return render(
        {
            "type": "Message",
            "title": message.topic,
            "sender": message.sender,
            "timestamp": message.at,
            "role": message.role,
            "incident": message.incident,
            "reply_to": message.reply_to,
            "counted": "yes" if message.counted else None,
            "handled": _as_json(message.handled),
        },
        message.at,
        message.body,
    )


def read_message(text: str, source: str, member: str, name: str, at: datetime) -> Message:
    """An exported message, or else any text. `at` serves if the name holds no time."""
    fields = None
    with suppress(BadInput):
        fields = Fields(text, source) if PRODUCER in text else None
    if not (fields and fields.ours and fields.is_a("Message")):
        return named_message(member, name, text, at)
    return Message(
        member=member,
        name=name,
        sender=fields.required("sender"),
        topic=fields.required("title"),
        at=fields.required_time(),
        body=fields.document.body,
        role=fields.text("role"),
        incident=fields.text("incident"),
        reply_to=fields.text("reply_to"),
        counted=fields.text("counted") == "yes",
        handled=_from_json(fields, "handled", Handled),
    )


def _as_json(record: Record | None) -> str | None:
    return msgspec.json.encode(record).decode() if record else None


def _from_json(fields: Fields, key: str, shape: type[Shape]) -> Shape | None:
    """A record that an export wrote on one line. In another tool's file the key means nothing."""
    try:
        text = fields.text(key) if fields.ours else None
        return msgspec.json.decode(text, type=shape) if text else None
    except msgspec.DecodeError as error:
        raise fields.fault(key, f"{key} is damaged ({error}); remove the line") from None


class _Continuity(msgspec.Struct):
    agent: str
    created_at: str


def read_continuity(text: str) -> Checkpoint:
    """coord-engine's snapshot of an agent's progress. All of its text becomes the checkpoint."""
    text = text.removeprefix("\ufeff")
    try:
        snapshot = msgspec.json.decode(text, type=_Continuity)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"is not a continuity snapshot ({error}); mend or remove it") from None
    at = parse_time("created_at", snapshot.created_at)
    return Checkpoint(number=0, agent=snapshot.agent, at=at, text=text)


def named_message(member: str, name: str, body: str, at: datetime) -> Message:
    """Takes what it can from a name of the form `YYYYMMDD-HHMMSS_<sender>_<topic>.md`."""
    parts = _MESSAGE_NAME.fullmatch(name)
    time, sender, topic = parts.groups() if parts and parts[1] else (None, None, None)
    try:
        at = max(datetime.strptime(f"{time}Z", "%Y%m%d-%H%M%S%z"), EPOCH)
    except ValueError:
        sender, topic = None, None
    return Message(
        member=member,
        name=name,
        sender=sender or UNKNOWN_SENDER,
        topic=topic or name.removesuffix(".md"),
        at=at,
        body=body,
    )
