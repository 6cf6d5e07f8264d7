"""Leaving a role: release, handoff and eviction, and a hold's word that its work has stopped."""

from typing import Any

import msgspec
from msgspec.structs import replace

from watchbill.fold.errors import BadInput, NotFound, Unreadable
from watchbill.fold.inbox import HANDED_YOU, SENDER, Message, message_name
from watchbill.fold.limits import LEASE_SUMMARY_BYTES
from watchbill.fold.names import same
from watchbill.fold.roles import claims, queue, refusals, supervision
from watchbill.fold.roles.change import RoleChange, Work
from watchbill.fold.roles.claims import Claim
from watchbill.fold.roles.ending import FAILURES, Cause, Ending
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Ended, Fresh, Granted, Holding, Lease, RunningOn, Stopping
from watchbill.fold.times import MINUTE, stamp

OFFER_SECONDS = 15 * MINUTE
# Their messages and the release are one write, which has a limit.
CONTENDERS_TOLD = 50


class Report(msgspec.Struct, frozen=True):
    """What a hold says when it is done. It has no token if its work never began."""

    session: str
    token: int | None = None
    claim_id: str | None = None
    failure: Cause | None = None
    exit_code: int | None = None
    output: str = ""


def release(
    change: RoleChange,
    agent: str,
    session: str = "",
    token: int | None = None,
    failed: bool = False,
    output: str = "",
) -> Lease | None:
    """Returns the lease that ended, or None if the caller had only a place in the queue."""
    if token is None and queue.withdraw(change, agent, session):
        own = claims.fresh_lease(change.role, agent)
        # The lease of another session with its id is what it was waiting for.
        if not (own and own.session == session):
            return None
    lease: Lease
    if token is not None:
        lease = claims.tenure(change, token, agent)
    else:
        lease = _any_lease(change.role, agent)
        if isinstance(lease, Fresh) and session in lease.displaced:
            raise refusals.displaced(change, lease)
    cause = Cause.FAILED if failed else Cause.RELEASED
    ending = _give_up(change, lease, cause, session, token, output=output)
    if failed and isinstance(lease, Ended) and lease.token and not lease.supervised:
        # Work that outlasted its lease and then failed has failed all the same.
        ending = Ending(
            agent=lease.agent,
            since=lease.since,
            until=change.now,
            cause=Cause.FAILED,
            token=lease.token,
            output=output,
        )
        change.count_late_failure(ending)
    elif not failed and change.role.runs and _is_last_failure(change.role, lease):
        # The run outlasted its lease, and has ended well after all.
        change.update(failures=None)
    change.record(EventKind.RELEASED, lease, ending=ending)
    tell_contenders(change)
    return lease


def _is_last_failure(role: Role, lease: Lease) -> bool:
    return bool(role.failures and role.failures.last.token == lease.token and not lease.supervised)


def finish(change: RoleChange, agent: str, report: Report) -> Ending | None:
    """End all that a hold's session has. If its tenure was over already, returns how it ended."""
    role = change.role
    if role.runs and report.exit_code and not report.failure:
        # A signal stopped the work, so the run is not done.
        report = replace(report, failure=Cause.EXITED)
    lease = claims.fresh_lease(role, agent)
    lease = lease if lease and lease.session == report.session else None
    current = isinstance(lease, Granted) and lease.token == report.token
    if role.unread_import and not lease:
        raise Unreadable(role.unread_import.cause)
    earlier = None if report.token is None or current else claims.ending_of(role, report.token)
    # A deleted role may come back, but a name that was never used gets no record.
    if report.claim_id and (role.exists or role.events):
        # The write also fails a copy of that claim which is being decided just now.
        change.update()
        change.spent_keys.append(report.claim_id)
    queue.withdraw(change, agent, report.session)
    reported = [e for e in role.unreported if e.session == report.session and same(e.agent, agent)]
    for each in reported:
        change.end(each)
        if isinstance(each, Stopping):
            _confirm(change, each.ending, report, own=each.own)
    if report.token and any(report.token in each.merged for each in role.running_on):
        supervision.heard_from(change, report.token)
    stopped = any(isinstance(each, Stopping) for each in reported)
    if earlier and not stopped and _outran_lease(role, earlier, agent):
        _confirm(change, earlier, report, own=True)
    if lease:
        cause, exit_code = (report.failure, report.exit_code) if current else (None, None)
        if role.runs and isinstance(lease, Holding) and not current:
            # The claim has answered a time of the schedule, but its work never began or was cut.
            cause = Cause.FAILED
        ending = _give_up(
            change,
            lease,
            cause or Cause.RELEASED,
            report.session,
            work=Work.STOPPED,
            exit_code=exit_code,
            output=report.output,
        )
        if current and not cause:
            change.update(failures=None)
        change.record(EventKind.RELEASED, lease, ending=ending)
        tell_contenders(change)
    return earlier


def evict(change: RoleChange, agent: str, force: bool = False) -> None:
    """If the agent's earlier hold keeps a seat, `force` frees that seat and spares its lease."""
    role = change.role
    earlier = any(isinstance(e, RunningOn) and same(e.agent, agent) for e in role.unstopped)
    spared = force and earlier and claims.fresh_lease(role, agent)
    unreported = any(same(each.agent, agent) for each in role.unreported)
    if not spared and (role.lease_of(agent) or not unreported):
        put_out(change, lease := _any_lease(role, agent), Cause.EVICTED)
        change.spend_claims(lease)
        tell_contenders(change)
    for each in change.role.unreported:
        if force and same(each.agent, agent):
            if isinstance(each, Stopping):
                change.renew(replace(each, forced=True))
            else:
                change.end(each)


def put_out(change: RoleChange, lease: Lease, cause: Cause, detail: str = "") -> None:
    change.record(EventKind.EVICTED, lease, ending=change.end(lease, cause), detail=detail)


def hand_off(
    change: RoleChange, agent: str, to: str, session: str = "", token: int | None = None
) -> Granted:
    """End the holder's tenure and begin the successor's, whose lease is returned."""
    if same(agent, to):
        raise BadInput(f"to names the holder, {agent}; name the successor")
    claims.require_own_id(change.role, to)
    if token is None:
        lease = claims.own_tenure(change, agent, session)
    else:
        lease = claims.tenure(change, token, agent)
    successor = claims.fresh_lease(change.role, to)
    to = successor.agent if successor else to
    ending = _give_up(change, lease, Cause.HANDED_OFF, session, token, to=to)
    if isinstance(successor, Granted):
        change.record(EventKind.HANDED_OFF, lease, detail=f"to {to}", ending=ending)
        return successor
    refusals.require_seat_to_pass_on(change)
    offer = claims.offer(change, Claim(to), OFFER_SECONDS)
    # Both events come after both changes, so the history shows no vacancy between them.
    change.record(EventKind.HANDED_OFF, lease, detail=f"to {offer.agent}", ending=ending)
    change.record(EventKind.CLAIMED, offer, detail=f"handed over by {lease.agent}")
    return offer


def handoff_note(
    role: Role, by: str, successor: Lease, note: str, checkpoint_ref: str | None
) -> str:
    """What the successor's inbox gets."""
    paragraphs = [
        f"{by} {HANDED_YOU} {role.name} in team/{role.team}. Claim it by "
        f"{stamp(role.expiry(successor))}, or the lease lapses.",
        note,
        f"checkpoint_ref: {checkpoint_ref[:LEASE_SUMMARY_BYTES]}" if checkpoint_ref else "",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def tell_contenders(change: RoleChange) -> None:
    """Once the holder has left, a contender must claim again, and it does not know that."""
    for lease in change.limit_contenders(change.now)[-CONTENDERS_TOLD:]:
        role, topic = change.role, f"role-free-{change.role.name}"
        body = (
            f"Role {role.name} in team/{role.team} has no holder now. Your claim was refused, so "
            f"you do not hold it. Claim it again by {stamp(role.expiry(lease))} to take it up, or "
            "release it.\n"
        )
        name = message_name(change.now, SENDER, topic, str(role.events))
        change.messages.append(
            Message(
                member=lease.agent, name=name, sender=SENDER, topic=topic, at=change.now, body=body
            )
        )


def _give_up(
    change: RoleChange,
    lease: Lease,
    cause: Cause,
    session: str,
    token: int | None = None,
    work: Work | None = None,
    **facts: Any,
) -> Ending | None:
    # Anyone can read a token, so only the session shows that the work itself is the caller.
    own = bool(session) and session == lease.session
    change.spend_claims(lease)
    work = work or (Work.LEAVING if own else Work.UNAWARE)
    ending = change.end(lease, cause, work=work, proven=own or token is not None, **facts)
    if ending:
        change.update(unattended_since=change.now)
    # Under a hold, the end is clean only once the hold has said so.
    if isinstance(lease, Holding) and cause not in FAILURES and not lease.supervised:
        change.update(failures=None)
    return ending


def _outran_lease(role: Role, ending: Ending, agent: str) -> bool:
    """Work that gave its role up may run on for longer than the role keeps it as stopping."""
    kept = any(each.ending == ending for each in role.stopping)
    return ending.proven and not kept and ending.cause not in FAILURES and same(ending.agent, agent)


def _confirm(change: RoleChange, known: Ending, report: Report, *, own: bool) -> None:
    ending = replace(known, exit_code=report.exit_code)
    if own and ending.cause not in FAILURES and report.token == ending.token:
        if report.failure:
            change.count_failure(
                ending := replace(ending, cause=report.failure, to=None, output=report.output)
            )
        else:
            change.update(failures=None)
    if change.role.last_holder == known:
        change.update(last_holder=replace(ending, output=""))
    change.record(EventKind.STOPPED, ending=ending, detail=f"the work of {ending.agent}")


def _any_lease(role: Role, agent: str) -> Lease:
    if lease := role.lease_of(agent):
        return lease
    if role.unread_import:
        raise Unreadable(role.unread_import.cause)
    raise NotFound(f"no lease for {agent} on {role.name}")
