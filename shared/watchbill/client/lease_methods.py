"""The client's methods for leases and presence."""

from collections.abc import Sequence
from typing import Literal

from watchbill.client.base import BaseClient, method, time_limit
from watchbill.client.requests import Duration, Instant, patience, request_for, seconds_if_given
from watchbill.client.sessions import Tenure, lease_key, new_session
from watchbill.client.steps import Steps, call
from watchbill.client.waiting import take_turn, until_met
from watchbill.fold.errors import BadInput
from watchbill.fold.notes import with_notes
from watchbill.fold.presence import ActivityState, Mode
from watchbill.operations import catalog
from watchbill.operations.leases import (
    ClaimReply,
    FinishReply,
    HandoffReply,
    ReleaseReply,
    VerifyReply,
)
from watchbill.operations.presence import BeatReply
from watchbill.operations.waiting import WaitReply


class LeaseMethods(BaseClient):
    @method
    def claim(
        self,
        team: str,
        role: str,
        *,
        summary: str | None = None,
        ttl: Duration | None = None,
        if_free: bool = False,
        token: int | None = None,
        takeover: bool = False,
        undefined_ok: bool = False,
        supervised: bool = False,
        wait: Duration | bool = False,
    ) -> Steps[ClaimReply]:
        """Take a role, or refresh the lease on it.

        `if_free` needs a document or `undefined_ok`. `wait` is `if_free` that joins the queue,
        for that long or for ever. `supervised` promises a call to `finish`.
        """
        if (waits := patience(wait)) and token is not None:
            raise BadInput(
                "wait and token contradict each other; a refresh has nothing to wait for"
            )
        request = request_for(
            catalog.CLAIM,
            **self._lease(team, role, token),
            summary=summary,
            ttl_seconds=seconds_if_given("ttl", ttl),
            if_free=if_free or bool(waits and not takeover),
            takeover=takeover,
            undefined_ok=undefined_ok,
        )
        request, note = self.sessions.for_claim(request)
        request.supervised = supervised
        if note:
            self._log(note.text())
        if waits and request.token is None:
            request.request_id = new_session()
            grant = yield from take_turn(request, waits, self._waiting, confirm=True)
            reply = grant.reply
        else:
            reply = yield from call(catalog.CLAIM, request)
        if request.if_free:
            self.sessions.remember(Tenure.of(reply).key, reply.session)
        return self._worded(with_notes(reply, note))

    @method
    def release(
        self,
        team: str,
        role: str,
        *,
        token: int | None = None,
        failed: bool = False,
        output: str = "",
    ) -> Steps[ReleaseReply]:
        """Give up the lease, or withdraw as a contender.

        `failed` records a failed tenure, and the end of `output` is kept with it to say why.
        """
        return self._as_holder(catalog.RELEASE, team, role, token, failed=failed, output=output)

    @method
    def finish(
        self,
        team: str,
        role: str,
        *,
        session: str | None = None,
        token: int | None = None,
        claim_id: str | None = None,
        failure: str | None = None,
        exit_code: int | None = None,
        output: str = "",
    ) -> Steps[FinishReply]:
        """Say that a session's work has stopped, and end what it has. `hold` does this itself."""
        session = session or self.sessions.session_for(lease_key(team, role, self.agent))
        lease = self._lease(team, role, token) | {"session": session, "claim_id": claim_id}
        return self._call(
            catalog.FINISH, **lease, failure=failure, exit_code=exit_code, output=output
        )

    @method
    def handoff(
        self, team: str, role: str, to: str, note: str = "", *, token: int | None = None
    ) -> Steps[HandoffReply]:
        """Pass the role to a successor, who has 15 minutes to claim it."""
        return self._as_holder(catalog.HANDOFF, team, role, token, to=to, note=note)

    @method
    def beat(
        self,
        team: str,
        *,
        workstreams: Sequence[str] | None = None,
        summary: str | None = None,
        engagement: Mode | str | None = None,
        until: Instant | None = None,
        roles: Sequence[str] = (),
        activity: ActivityState | str | None = None,
        reason: str = "",
    ) -> Steps[BeatReply]:
        """Record a heartbeat and renew `roles`. The reply's `lost` names any that were lost."""
        said = {"workstreams": workstreams, "summary": summary, "engagement": engagement}
        said |= {"activity": activity, "reason": reason}
        request = request_for(
            catalog.BEAT, team=team, agent=self.agent, roles=roles, until=until, **said
        )
        keys = {role: lease_key(team, role, self.agent) for role in request.roles}
        request.sessions = {role: self.sessions.session_for(key) for role, key in keys.items()}
        return self._send(catalog.BEAT, request)

    @method
    def verify(self, team: str, role: str, token: int) -> Steps[VerifyReply]:
        """Raises `LeaseLost` unless the fencing token is valid now."""
        return self._call(catalog.VERIFY, team=team, role=role, token=token)

    @method
    def wait(
        self,
        team: str,
        role: str | None = None,
        *,
        until: Literal["held", "vacant", "lost", "mail", "reply", "answer"],
        token: int | None = None,
        member: str | None = None,
        name: str | None = None,
        question: str | None = None,
        timeout: Duration | None = None,
    ) -> Steps[WaitReply]:
        """Wait until a role is held or vacant, `token` is lost, or `member` has mail.

        `reply` waits for the message `name` to be done, and `answer` for `question` to be closed.
        After `timeout`, the reply's `met` is false. It takes no place in the role's queue.
        """
        about = {"role": role, "token": token, "member": member, "name": name, "question": question}
        request = request_for(catalog.WAIT, team=team, until=until, **about)
        return until_met(request, time_limit(timeout))
