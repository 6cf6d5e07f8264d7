"""Checks on each record of an import, so that it is valid and fits in one commit."""

import msgspec
from msgspec.structs import replace

from watchbill.fold import limits
from watchbill.fold.alerts.conditions import CONDITIONS, condition
from watchbill.fold.alerts.escalation import HEARD_KEPT
from watchbill.fold.alerts.incident import Recovering
from watchbill.fold.errors import BadInput, PastLimit
from watchbill.fold.inbox import Message, address, file_name
from watchbill.fold.limits import DOCUMENT_BYTES, bounded
from watchbill.fold.names import agent_name, identity, plain_name, role_name, same
from watchbill.fold.presence import Presence
from watchbill.fold.record import Record, require_in_range
from watchbill.fold.roles.asking import checked_options, checked_text
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.schedule import read_cron
from watchbill.fold.roles.supervision import RUNNING_ON_KEPT
from watchbill.fold.tasks import checked_task
from watchbill.fold.times import after
from watchbill.operations.flat_role import FlatLease
from watchbill.operations.transfer import RoleImport, RolePast, TransferRecord
from watchbill.transfer.merging import LEASES_PER_IMPORT

# What a stored record may take, leaving room for its key in DynamoDB's 400 KB item.
RECORD_BYTES = 350 * 1024


def checked_lease(lease: FlatLease) -> FlatLease:
    bounded("summary", lease.summary, limits.LEASE_SUMMARY_BYTES)
    bounded("nonce", lease.session, limits.SESSION_BYTES)
    return replace(lease, agent=agent_name("agent", lease.agent))


def checked_presence(presence: Presence) -> Presence:
    bounded("summary", presence.summary, limits.BEAT_SUMMARY_BYTES)
    bounded("reason", presence.activity.reason if presence.activity else "", limits.REASON_BYTES)
    if len(presence.workstreams) > limits.WORKSTREAMS:
        raise PastLimit(f"workstreams are past the limit of {limits.WORKSTREAMS}; list fewer")
    for workstream in presence.workstreams:
        bounded("a workstream", workstream, limits.NAME_BYTES)
    return replace(presence, agent=agent_name("agent", presence.agent))


def checked_message(message: Message) -> Message:
    bounded("the message", message.body, DOCUMENT_BYTES)
    return replace(
        message, member=address("member", message.member), name=file_name("name", message.name)
    )


def checked_record(record: TransferRecord) -> TransferRecord:
    """Files can hold anything, so every record is checked before it is stored."""
    parts = [part for part in msgspec.structs.astuple(record)[1:] if part is not None]
    if len(parts) != 1:
        raise BadInput(f"a piece holds one record, and this one holds {len(parts)}")
    if record.role:
        return replace(record, role=_checked_role(record.role))
    _require_storable(parts[0])
    if record.past:
        return replace(record, past=_checked_past(record.past))
    if record.marker:
        bounded("the marker", record.marker.text or "", DOCUMENT_BYTES)
        role = role_name("role", record.marker.role)
        return replace(record, marker=replace(record.marker, role=role))
    return replace(
        record,
        presence=record.presence and checked_presence(record.presence),
        inbox=record.inbox and checked_message(record.inbox),
        archive=record.archive and checked_message(record.archive),
        task=record.task and checked_task(record.task),
    )


def _checked_checkpoint(saved: Checkpoint) -> Checkpoint:
    bounded("the checkpoint", saved.text, DOCUMENT_BYTES)
    message = saved.message and file_name("the checkpoint's message", saved.message)
    return replace(saved, agent=agent_name("agent", saved.agent), message=message)


def _checked_past(past: RolePast) -> RolePast:
    if past.checkpoint and not (past.revision or past.events):
        return replace(
            past, role=role_name("role", past.role), checkpoint=_checked_checkpoint(past.checkpoint)
        )
    numbers = [event.number for event in past.events.events] if past.events else []
    if (past.revision is None) == (not numbers) or numbers != sorted(set(numbers)):
        raise BadInput("it is neither a revision nor a run of events; export the team again")
    return replace(past, role=role_name("role", past.role))


def _checked_role(incoming: RoleImport) -> RoleImport:
    exported = incoming.saved
    leases = exported.role.leases if exported else ()
    if max(len(incoming.leases), len(leases)) > LEASES_PER_IMPORT:
        raise PastLimit(f"a piece holds at most {LEASES_PER_IMPORT} leases; send it in parts")
    if min(incoming.longest_ttl_seconds or 0, incoming.recent_ttl_seconds) < 0:
        raise BadInput("a piece has a negative TTL; give 0 or more")
    _require_storable(replace(incoming, document=None, saved=None))
    if exported:
        _require_storable(exported.role)
        _require_storable(exported.revision)
        _require_storable(exported.stand_in)
        agents = {identity(checked_lease(lease).agent) for lease in leases}
        number = exported.revision.number if exported.revision else None
        role = exported.role.to_role()
        stand_in = exported.stand_in.to_role() if exported.stand_in else None
        if (
            len(agents) < len(leases)
            or max(len(role.stopping), len(role.fresh_leases)) > limits.FRESH_LEASES
            or len(role.running_on) > limits.FRESH_LEASES + RUNNING_ON_KEPT + 1
            or not all(map(_incidents_fit, filter(None, (role, stand_in))))
            or not _questions_fit(role)
            or (role.schedule is None) != (role.runs is None)
            or (role.schedule and read_cron(role.schedule.cron) != role.schedule.cron)
            or not same(exported.role.name, incoming.role)
            or (exported.role.defined and number != exported.role.revision)
        ):
            raise BadInput("its record does not fit the role; export it again, or remove it")
    return replace(
        incoming,
        role=role_name("role", incoming.role),
        leases=tuple(map(checked_lease, incoming.leases)),
        checkpoint=_checked_checkpoint(incoming.checkpoint) if incoming.checkpoint else None,
    )


def _incidents_fit(role: Role) -> bool:
    """Whether a sweep could have stored them. Others could stop sweeps, or mute the role."""
    incidents = role.incidents
    for each in incidents:
        for name in (*each.recipients, *each.inboxes):
            address("a name in an incident", name)
        ended_at = each.state.at if isinstance(each.state, Recovering) else None
        acked_at = each.acknowledged.at if each.acknowledged else None
        past = filter(None, (each.paged_at, ended_at, acked_at))
        if max(len(each.recipients), len(each.inboxes)) > HEARD_KEPT or any(
            instant > role.written_at for instant in past
        ):
            return False
    for ack in filter(None, (role.ack, *(each.untold_ack for each in incidents))):
        if ack.at > role.written_at or ack.until > after(ack.at, limits.LONGEST_ACK_SECONDS):
            return False
        address("who acknowledged", ack.by)
        bounded("an acknowledgement's note", ack.note, limits.NOTE_BYTES)
    kinds = {each.kind for each in incidents if condition(each.kind).kind in CONDITIONS}
    return len(kinds) == len(incidents)


def _questions_fit(role: Role) -> bool:
    for each in role.questions:
        agent_name("who asked", each.agent)
        plain_name("a question's id", each.id, limits.SESSION_BYTES)
        checked_text("question", each.text, limits.QUESTION_BYTES)
        checked_options(each.options)
        bounded("an answer", (each.closed and each.closed.answer) or "", limits.ANSWER_BYTES)
    ids = {each.id for each in role.questions if each.at <= role.written_at}
    return len(ids) == len(role.questions) and len(role.open_questions) <= limits.OPEN_QUESTIONS


def _require_storable(record: Record | None) -> None:
    require_in_range(record, "record")
    if len(msgspec.msgpack.encode(record)) > RECORD_BYTES:
        raise PastLimit(f"the record is past the limit of {RECORD_BYTES:,} bytes; shorten it")
