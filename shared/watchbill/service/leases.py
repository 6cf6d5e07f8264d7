"""Claim, release, handoff and verify."""

from msgspec.structs import replace

from watchbill.fold.errors import BadInput, LeaseLost, NotGranted, Unreachable, Unreadable
from watchbill.fold.inbox import Message
from watchbill.fold.names import agent_key
from watchbill.fold.notes import Remark, with_notes
from watchbill.fold.roles import claims, leaving, refusals, supervision
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.claims import Claim, Claimed, Outcome, ttl_note
from watchbill.fold.roles.ending import Cause
from watchbill.fold.roles.role import Status, unused
from watchbill.fold.roles.status import notes_on
from watchbill.fold.roles.tenure import Holding
from watchbill.operations.catalog import FINISH, HANDOFF, RELEASE
from watchbill.operations.leases import (
    ClaimReply,
    ClaimRequest,
    FinishReply,
    FinishRequest,
    HandoffReply,
    HandoffRequest,
    ReleaseReply,
    ReleaseRequest,
    VerifyReply,
    VerifyRequest,
)
from watchbill.repository.checkpoints import load_checkpoint
from watchbill.repository.context import Context
from watchbill.repository.mailboxes import latest_messages, new_message, next_name, stranger_note
from watchbill.repository.receipts import receipt, spent_key
from watchbill.repository.roles import (
    OpenRole,
    change_role,
    duties_of,
    near_matches,
    near_roles,
    open_role,
)

# Written where it is used, this would be built again for each claim.
_Decision = tuple[RoleChange, Claimed | NotGranted]


def claim(ctx: Context, request: ClaimRequest) -> ClaimReply:
    # Two mutex callers under one id must not look like one caller refreshing.
    session = request.session or ((request.request_id or ctx.new_id()) if request.if_free else "")
    asked = Claim(
        request.agent,
        session,
        request.summary,
        request.ttl_seconds,
        request.if_free,
        request.token,
        request.takeover,
        request.request_id,
        request.supervised,
        request.undefined_ok,
        wait=request.wait_seconds is not None,
        # The caller of a request that was kept may have died since it asked.
        delayed=ctx.waited_seconds > 0,
        resumes=request.resumes,
        staked_at=request.staked_at,
        runs_on=request.runs_on,
    )

    def decide(opened: OpenRole) -> _Decision:
        claimed = claims.claim_or_wait(opened.change, asked)
        refreshed = isinstance(claimed, Claimed) and claimed.outcome is Outcome.REFRESHED
        if request.undefined_ok and not (refreshed or opened.change.role.defined):
            refusals.require_no_slip(opened.change.role, near_roles(ctx, opened.change.role))
        begun_by = (
            opened.change.changed and not refreshed and (request.resumes or request.request_id)
        )
        # This is read after the role, so a release that comes between fails the commit.
        if begun_by and ctx.store.get(spent_key(request.team, request.role, begun_by)):
            raise LeaseLost(Remark.CLAIM_SPENT(role=request.role), granted=False, token=None)
        return opened.change, claimed

    try:
        change, claimed = change_role(ctx, request.team, request.role, decide)
    except BadInput as refusal:
        raise _with_near_matches(ctx, request, refusal) from None
    if isinstance(claimed, NotGranted):
        raise claimed
    role, lease = change.role, claimed.lease
    expiry = role.expiry(lease)
    if not isinstance(lease, Holding):
        raise NotGranted(
            claimed.note or "not granted",
            granted=False,
            token=None,
            role_status=change.status,
            expires_at=expiry,
            warnings=tuple(note.text() for note in notes_on(role)),
            holder=role.mail_recipients[0].agent,
        )
    reply = ClaimReply(
        team=role.team,
        role=role.name,
        agent=lease.agent,
        key=agent_key(lease.agent),
        granted=True,
        outcome=claimed.outcome,
        token=lease.token,
        session=session,
        status=change.status or Status.HELD,
        expires_at=expiry,
        waited_seconds=ctx.waited_seconds,
        expires_in_seconds=(expiry - change.now).total_seconds(),
        seat_at_stake=supervision.seat_at_stake(role, lease.agent),
        staked_at=supervision.stake_to_confirm(change, lease),
    )
    reply = with_notes(reply, *notes_on(role), claimed.note, ttl_note(role, asked))
    retried = request.request_id is not None and request.request_id == lease.claim_id
    if claimed.outcome in (Outcome.REFRESHED, Outcome.RESUMED) and not retried:
        return reply
    try:
        return _briefed(ctx, change, reply)
    except (Unreachable, Unreadable) as error:
        # The grant is stored, so the caller must hear of it.
        return with_notes(reply, Remark.NO_BRIEFING(cause=error))


def _with_near_matches(ctx: Context, request: ClaimRequest, refusal: BadInput) -> BadInput:
    if not (refusal.note and refusal.note.remark is Remark.NO_MUTEX):
        return refusal
    near = near_matches(ctx, unused(request.team, request.role, ctx.clock()), quick=True)
    return BadInput(Remark.NO_MUTEX_NEAR(**refusal.note.facts, **near.facts)) if near else refusal


def _briefed(ctx: Context, change: RoleChange, reply: ClaimReply) -> ClaimReply:
    """Add what a successor needs."""
    role = change.role
    duties, checkpoint_ref = duties_of(ctx, role)
    try:
        saved = load_checkpoint(ctx, role, role.checkpoint.number) if role.checkpoint else None
    except Unreadable as error:
        saved, reply = None, with_notes(reply, Remark.UNREADABLE(cause=error))
    return replace(
        with_notes(reply, None if role.defined else near_matches(ctx, role, quick=True)),
        duties=duties,
        checkpoint_ref=checkpoint_ref,
        previous_holder=role.last_holder.agent if role.last_holder else None,
        previous_summary=role.last_holder.summary if role.last_holder else None,
        messages=latest_messages(ctx, change, reply.agent),
        checkpoint=saved,
    )


def release(ctx: Context, request: ReleaseRequest) -> ReleaseReply:
    def decide(opened: OpenRole) -> ReleaseReply:
        change = opened.change
        lease = leaving.release(
            change,
            request.agent,
            request.session or "",
            request.token,
            request.failed,
            request.output,
        )
        return ReleaseReply(
            team=change.role.team,
            role=change.role.name,
            agent=lease.agent if lease else request.agent,
            released=True,
            status=change.status or Status.VACANT,
        )

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, RELEASE, request))


def finish(ctx: Context, request: FinishRequest) -> FinishReply:
    failure = Cause(request.failure) if request.failure else None
    report = leaving.Report(
        request.session, request.token, request.claim_id, failure, request.exit_code, request.output
    )

    def decide(opened: OpenRole) -> FinishReply:
        change = opened.change
        held = {(lease.token, lease.session) for lease in change.role.granted}
        ending = leaving.finish(change, request.agent, report)
        return FinishReply(
            team=change.role.team,
            role=change.role.name,
            released=(request.token, request.session) in held,
            ending=ending,
            status=change.status or Status.VACANT,
        )

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, FINISH, request))


def handoff(ctx: Context, request: HandoffRequest) -> HandoffReply:
    def decide(opened: OpenRole) -> HandoffReply:
        change = opened.change
        successor = leaving.hand_off(
            change, request.agent, request.to, request.session or "", request.token
        )
        role, topic = change.role, f"handoff-{change.role.name}"
        _, checkpoint_ref = duties_of(ctx, role)
        note = Message(
            member=successor.agent,
            name=next_name(
                ctx, role.team, successor.agent, change.now, request.agent, topic, ctx.new_id()[:6]
            ),
            sender=request.agent,
            topic=topic,
            at=change.now,
            body=leaving.handoff_note(role, request.agent, successor, request.note, checkpoint_ref),
        )
        opened.writes.append(new_message(role.team, note))
        reply = HandoffReply(
            team=role.team,
            role=role.name,
            agent=request.agent,
            to=successor.agent,
            token=successor.token,
            status=change.status or Status.HELD,
            expires_at=role.expiry(successor),
        )
        return with_notes(reply, stranger_note(ctx, role.team, successor.agent))

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, HANDOFF, request))


def verify(ctx: Context, request: VerifyRequest) -> VerifyReply:
    change = open_role(ctx, request.team, request.role).change
    lease = claims.tenure(change, request.token)
    if lease.offered:
        refusals.require_stopped(change, lease.agent)
    return VerifyReply(
        team=change.role.team,
        role=change.role.name,
        valid=True,
        agent=lease.agent,
        token=request.token,
        expires_at=change.role.expiry(lease),
    )
