"""One method for each operation. `Client`, `AsyncClient`, the command and MCP all call these."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeVar

from msgspec.structs import asdict, replace

from watchbill.client import settings
from watchbill.client.base import BaseClient, method
from watchbill.client.requests import (
    Duration,
    Instant,
    patience,
    request_for,
    seconds,
    seconds_if_given,
)
from watchbill.client.sessions import Tenure, lease_key, new_session
from watchbill.client.steps import Steps, call
from watchbill.client.taking import take_message
from watchbill.client.waiting import take_turn, until_met
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.incident import IncidentStatus
from watchbill.fold.alerts.monitoring import MonitoringState
from watchbill.fold.alerts.outbox import Backlog
from watchbill.fold.audit import AuditEntry
from watchbill.fold.errors import BadInput, NoAnswer, Unreadable
from watchbill.fold.inbox import addressed_role
from watchbill.fold.notes import with_notes
from watchbill.fold.presence import ActivityState, AgentPresence, Mode
from watchbill.fold.roles.config import Policy
from watchbill.fold.roles.coverage import Coverage
from watchbill.fold.roles.events import Event
from watchbill.fold.roles.question import QuestionStatus
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.tasks import Task
from watchbill.fold.times import DAY
from watchbill.fold.workload import AgentWorkload
from watchbill.operations import board, catalog
from watchbill.operations.alerts import AckManyReply, AckReply
from watchbill.operations.base import Operation
from watchbill.operations.batches import batches
from watchbill.operations.files import FileChange, FileText, FolderEntry
from watchbill.operations.inbox import ArchiveReply, InboxMessage, Sent
from watchbill.operations.leases import (
    ClaimReply,
    FinishReply,
    HandoffReply,
    ReleaseReply,
    VerifyReply,
)
from watchbill.operations.mail import (
    Checkpoint,
    DoneReply,
    QueuedReply,
    SaveCheckpointReply,
    TakeReply,
)
from watchbill.operations.presence import BeatReply
from watchbill.operations.reports import Timeline
from watchbill.operations.roles import DeleteReply, TeamParkReply
from watchbill.operations.sweep import SweepReply
from watchbill.operations.tasks import SyncReply
from watchbill.operations.tidying import ForgetReply, PruneReply, Team, TeamDeleteReply
from watchbill.operations.transfer import ExportRow, ImportReply, TransferRecord
from watchbill.operations.waiting import WaitReply

LONGEST_AWAITED_SECONDS = 365.0 * DAY

PartT = TypeVar("PartT", PruneReply, TeamDeleteReply, TeamParkReply)


class Methods(BaseClient):
    # Leases and presence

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
        lease = self._lease(team, role, token)
        request = request_for(catalog.RELEASE, **lease, failed=failed, output=output)
        return self._send(catalog.RELEASE, self.sessions.signed(request))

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
        request = request_for(catalog.HANDOFF, **self._lease(team, role, token), to=to, note=note)
        return self._send(catalog.HANDOFF, self.sessions.signed(request))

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
        fields = {"role": role, "until": until, "token": token, "member": member}
        return _until_met(timeout, team=team, name=name, question=question, **fields)

    def _lease(self, team: str, role: str, token: int | None) -> dict[str, object]:
        who = {"agent": self.agent, "session": self.sessions.given}
        return {"team": team, "role": role, "token": token, **who}

    # Messages

    @method
    def inbox(
        self, team: str, member: str | None = None, *, archived: bool = False
    ) -> Steps[list[InboxMessage]]:
        """The messages to a member, by default this agent, and to the roles that it holds."""
        rows = yield from self._rows(
            catalog.INBOX, team=team, member=self._member(member), archived=archived
        )
        return sorted(rows, key=lambda message: message.name)

    @method
    def inbox_wait(
        self, team: str, member: str | None = None, *, timeout: Duration | None = None
    ) -> Steps[WaitReply]:
        """Wait until `inbox` would list something. After `timeout`, the reply's `met` is false."""
        return _until_met(timeout, team=team, until="mail", member=self._member(member))

    @method
    def inbox_read(self, team: str, name: str, *, member: str | None = None) -> Steps[InboxMessage]:
        return self._call(catalog.READ, team=team, member=self._member(member), name=name)

    @method
    def inbox_archive(
        self, team: str, name: str, *, member: str | None = None
    ) -> Steps[ArchiveReply]:
        return self._call(catalog.ARCHIVE, team=team, member=self._member(member), name=name)

    @method
    def inbox_send(
        self, team: str, to: str, topic: str, body: str, *, wait: Duration | bool = False
    ) -> Steps[Sent]:
        """`to` is an agent, `@ROLE` or `*`. With `wait`, the result has the role's reply."""
        role = addressed_role(to.strip())
        if (waits := patience(wait)) and role is None:
            raise BadInput("only mail to a role gets a reply to wait for; send it to @ROLE")
        message = {"sender": self.agent, "to": to, "topic": topic, "body": body}
        sent = Sent(**asdict((yield from self._call(catalog.SEND, team=team, **message))))
        if not waits:
            return sent
        self._sent(sent)
        answer = yield from self._reply_to(team, role or "", sent.name, waits)
        assert answer.asked
        return replace(
            sent,
            state=answer.asked.state,
            taken_by=answer.asked.taken_by,
            last_failure=answer.asked.last_failure,
            reply=answer.reply.body if answer.reply else None,
        )

    @method
    def inbox_collect(
        self, team: str, role: str, name: str, *, timeout: Duration | None = None
    ) -> Steps[WaitReply]:
        """Wait until a message to a role is done or set aside. Any `reply` to it is archived."""
        limit = math.inf if timeout is None else seconds("timeout", timeout)
        return self._reply_to(team, role, name, limit)

    def _reply_to(self, team: str, role: str, name: str, limit: float) -> Steps[WaitReply]:
        about = {"team": team, "role": role, "name": name, "agent": self.agent}
        return until_met(request_for(catalog.COLLECT_REPLY, **about), limit, catalog.COLLECT_REPLY)

    @method
    def inbox_take(
        self,
        team: str,
        role: str,
        *,
        wait: Duration | bool = False,
        token: int | None = None,
        one_at_a_time: bool = False,
    ) -> Steps[TakeReply]:
        """Take the oldest free message to a role that this agent holds, or raise `NoMail`.

        With `one_at_a_time`, a tenure that has a message gets that one again.
        """
        lease = self._lease(team, role, token)
        request = request_for(catalog.TAKE, **lease, one_at_a_time=one_at_a_time)
        under_hold = self.sessions.under_hold(lease_key(team, role, self.agent))
        return take_message(self.sessions.signed(request), patience(wait), under_hold)

    @method
    def inbox_done(
        self, team: str, role: str, name: str, reply: str | None = None, *, token: int | None = None
    ) -> Steps[DoneReply]:
        """Archive a taken message and send its reply, unless the tenure is over."""
        request = request_for(
            catalog.DONE, **self._lease(team, role, token), name=name, reply=reply
        )
        return self._send(catalog.DONE, self.sessions.signed(request))

    @method
    def inbox_return(
        self,
        team: str,
        role: str,
        name: str,
        *,
        failed: bool = False,
        reason: str = "",
        token: int | None = None,
    ) -> Steps[QueuedReply]:
        """Give a taken message back. `failed` counts the attempt, and delays the next one."""
        lease = self._lease(team, role, token)
        request = request_for(catalog.RETURN, **lease, name=name, failed=failed, reason=reason)
        return self._send(catalog.RETURN, self.sessions.signed(request))

    @method
    def inbox_retry(
        self, team: str, role: str, name: str, *, if_set_aside: bool = False
    ) -> Steps[QueuedReply]:
        """Put a message back in its old place. `if_set_aside` refuses one that no longer is."""
        return self._call(catalog.RETRY, team=team, role=role, name=name, if_set_aside=if_set_aside)

    @method
    def checkpoint_save(
        self, team: str, role: str, text: str, *, token: int | None = None, automatic: bool = False
    ) -> Steps[SaveCheckpointReply]:
        """Save progress for a successor, unless the tenure is over.

        An `automatic` one is an agent host's own summary, and replaces only the last such one.
        """
        request = request_for(
            catalog.SAVE_CHECKPOINT,
            **self._lease(team, role, token),
            text=text,
            automatic=automatic,
        )
        return self._send(catalog.SAVE_CHECKPOINT, self.sessions.signed(request))

    @method
    def checkpoints(
        self, team: str, role: str, *, limit: int | None = None, automatic: bool = False
    ) -> Steps[list[Checkpoint]]:
        """A role's last checkpoints, newest first, or else its `automatic` one."""
        return self._rows(
            catalog.CHECKPOINTS, team=team, role=role, limit=limit, automatic=automatic
        )

    def _member(self, member: str | None) -> str:
        return self.agent if member is None else member

    # Questions to people

    @method
    def ask(
        self,
        team: str,
        role: str,
        text: str,
        *,
        options: Sequence[str] = (),
        wait: Duration | bool = False,
        awaited: Duration = 0,
        token: int | None = None,
    ) -> Steps[QuestionStatus]:
        """Page the chain of a role that this agent holds. `wait` goes on as `questions_wait`.

        A caller that will call that itself gives how long as `awaited`, to keep the answer from
        the role's other holders.
        """
        waits = patience(wait)
        request = request_for(
            catalog.ASK,
            **self._lease(team, role, token),
            text=text,
            options=options,
            awaited_seconds=min(waits or patience(awaited), LONGEST_AWAITED_SECONDS) or None,
        )
        asked = yield from self._send(catalog.ASK, self.sessions.signed(request))
        if not waits:
            return asked
        self._asked(asked)
        return (yield from self._collect(team, role, asked.id, waits, token))

    @method
    def questions_wait(
        self,
        team: str,
        role: str,
        question: str,
        *,
        timeout: Duration | None = None,
        token: int | None = None,
    ) -> Steps[QuestionStatus]:
        """Wait for the answer, and take it out of the role's mail.

        It raises `NoAnswer` after `timeout` or a withdrawal. If the tenure is over it raises
        `LeaseLost`, and leaves the answer for a successor.
        """
        waits = math.inf if timeout is None else seconds("timeout", timeout)
        return self._collect(team, role, question, waits, token)

    @method
    def questions_collect(
        self, team: str, role: str, question: str, *, token: int | None = None
    ) -> Steps[QuestionStatus]:
        """As `questions_wait`, but it does not wait."""
        return self._collect(team, role, question, 0, token)

    def _collect(
        self, team: str, role: str, question: str, waits: float, token: int | None
    ) -> Steps[QuestionStatus]:
        collect = request_for(catalog.COLLECT, **self._lease(team, role, token), question=question)
        # It is signed now, so that a later tenure of this client does not pass for this one.
        collect = self.sessions.signed(collect)
        # A caller that does not hold the role hears so now, and not when the wait is over.
        try:
            return (yield from self._send(catalog.COLLECT, collect))
        except NoAnswer:
            if not waits:
                raise
        closing = request_for(catalog.WAIT, team=team, role=role, until="answer", question=question)
        yield from until_met(closing, waits)
        return (yield from self._send(catalog.COLLECT, collect))

    @method
    def answer(
        self, team: str, role: str, text: str, *, question: str | None = None
    ) -> Steps[QuestionStatus]:
        """Answer as a person. A second answer raises `AlreadyExists`, which gives the first."""
        who = settings.acknowledger(self.agent)
        return self._call(
            catalog.ANSWER, team=team, role=role, agent=who, text=text, question=question
        )

    @method
    def questions(
        self, team: str, role: str | None = None, *, closed: bool = False
    ) -> Steps[list[QuestionStatus]]:
        """The open questions or, with `closed`, the last few that were answered or withdrawn."""
        if role is None:
            roles = yield from self._rows(catalog.ROLES, team=team)
        else:
            roles = [(yield from self._call(catalog.STATUS, team=team, role=role))]
        if unknown := next((each for each in roles if each.status is Status.UNKNOWN), None):
            raise Unreadable(f"the questions of role {unknown.role} cannot be read; see its status")
        lists = (each.closed_questions if closed else each.questions for each in roles)
        return [question for found in lists for question in found or ()]

    @method
    def questions_withdraw(
        self, team: str, role: str, question: str | None = None, *, token: int | None = None
    ) -> Steps[QuestionStatus]:
        """Take back an open question, as a holder of its role or with an admin key."""
        request = request_for(catalog.WITHDRAW, **self._lease(team, role, token), question=question)
        return self._send(catalog.WITHDRAW, self.sessions.signed(request))

    # Reading a team

    @method
    def status(self, team: str, role: str, *, at: Instant | None = None) -> Steps[RoleStatus]:
        """Who holds a role, now or as it would be at a later time."""
        return self._call(catalog.STATUS, team=team, role=role, at=at)

    @method
    def roles(self, team: str, *, at: Instant | None = None) -> Steps[list[RoleStatus]]:
        return self._rows(catalog.ROLES, team=team, at=at)

    @method
    def history(
        self,
        team: str,
        role: str,
        *,
        limit: int | None = None,
        since: Instant | timedelta | None = None,
    ) -> Steps[list[Event]]:
        """Oldest first. `limit` keeps only the latest events, and `since` those from then on."""
        return self._rows(catalog.HISTORY, team=team, role=role, limit=limit, since=since)

    @method
    def audit(
        self, team: str, *, since: Instant | timedelta | None = None
    ) -> Steps[list[AuditEntry]]:
        """Who changed the team's roles, keys and sinks, oldest first. It needs an admin key."""
        return self._rows(catalog.AUDIT, team=team, since=since)

    @method
    def presence(self, team: str, *, at: Instant | None = None) -> Steps[list[AgentPresence]]:
        """The roster."""
        return self._rows(catalog.ROSTER, team=team, at=at)

    @method
    def agents(self, team: str, *, at: Instant | None = None) -> Steps[list[AgentWorkload]]:
        """Each agent's liveness, roles and open work."""
        rows = yield from self._rows(catalog.AGENTS, team=team, at=at)
        return sorted(rows, key=lambda row: row.agent)

    @method
    def report(
        self,
        team: str,
        *,
        since: Instant | timedelta | None = None,
        until: Instant | timedelta | None = None,
        roles: Sequence[str] = (),
    ) -> Steps[list[Coverage]]:
        """How well each role was attended, by default over seven days."""
        return self._rows(catalog.REPORT, team=team, since=since, until=until, roles=roles)

    @method
    def timelines(
        self, team: str, *, since: Instant | timedelta | None = None, roles: Sequence[str] = ()
    ) -> Steps[list[Timeline]]:
        """Each role's changes of status, by default over seven days."""
        return self._rows(catalog.TIMELINES, team=team, since=since, roles=roles)

    @method
    def alerts(
        self, team: str, *, since: Instant | timedelta | None = None
    ) -> Steps[list[IncidentStatus]]:
        """The open incidents and, with `since`, those that have ended since then."""
        rows = yield from self._rows(catalog.ALERTS, team=team, since=since)
        return list({each.id: each for each in rows}.values())

    @method
    def watch(self, team: str | None = None) -> Steps[MonitoringState]:
        """The service's clock, the client's key, the latest sweeps and a team's sinks."""
        state = yield from self._call(catalog.WATCH, team=team)
        if state.secrets_unchecked:
            return (yield from self._call(catalog.WATCH_SECRETS, team=team))
        return state

    @method
    def watch_secrets(self, team: str | None = None) -> Steps[MonitoringState]:
        """As `watch`, from the one function of a stack that may read the sinks' secrets."""
        return self._call(catalog.WATCH_SECRETS, team=team)

    @method
    def backlogs(self, team: str) -> Steps[list[Backlog]]:
        """Alerts that have not reached their sinks."""
        return self._rows(catalog.BACKLOGS, team=team)

    @method
    def board_viewer(self, team: str | None = None) -> Steps[board.Viewer]:
        """The team and scope of the client's key."""
        return self._call(catalog.VIEWER, team=team)

    @method
    def board_roles(self, team: str) -> Steps[list[board.RoleRow]]:
        """As `roles`, with the length of each history."""
        return self._rows(catalog.ROWS, team=team)

    @method
    def board_alerting(self, team: str) -> Steps[board.Alerting]:
        """What `check` finds wrong with the sweeps and the sinks."""
        return self._call(catalog.ALERTING, team=team)

    @method
    def board_secrets(self, team: str) -> Steps[board.Alerting]:
        """What `check` finds wrong with the sinks' secrets."""
        return self._call(catalog.SECRETS, team=team)

    @method
    def board_role(
        self, team: str, role: str, *, events: int | None = None
    ) -> Steps[board.RoleDetail]:
        """A role's duties and latest events, newest first."""
        return self._call(catalog.DETAIL, team=team, role=role, events=events)

    # Changing roles, and alerts

    @method
    def define(
        self,
        /,
        team: str,
        role: str,
        *,
        document: str | None = None,
        policy: Policy | str | None = None,
        sla_hours: float | None = None,
        maintainer: str | None = None,
        **keys: object,
    ) -> Steps[RoleStatus]:
        """Create a role or, with an admin key, edit any of its keys. What is not named is kept."""
        keys.update(policy=policy, sla_hours=sla_hours, maintainer=maintainer)
        return self._call(catalog.DEFINE, team=team, role=role, document=document, **keys)

    @method
    def park(
        self,
        team: str,
        role: str,
        until: Instant | None = None,
        *,
        for_: Duration | None = None,
        seen: str | None = None,
    ) -> Steps[RoleStatus]:
        """With a status's `park_seen` as `seen`, it raises `Changed` if the park has changed."""
        end = {"until": until, "for_seconds": seconds_if_given("for_", for_)}
        return self._call(catalog.PARK, team=team, role=role, seen=seen, **end)

    @method
    def unpark(self, team: str, role: str, *, seen: str | None = None) -> Steps[RoleStatus]:
        return self._call(catalog.UNPARK, team=team, role=role, seen=seen)

    @method
    def teams_park(
        self,
        team: str,
        until: Instant | None = None,
        *,
        for_: Duration | None = None,
        seen: str | None = None,
    ) -> Steps[TeamParkReply]:
        """Park every role, even one defined later. The reply lists those that are unreadable."""
        end = {"until": until, "for_seconds": seconds_if_given("for_", for_)}
        return _in_parts(catalog.TEAM_PARK, team=team, seen=seen, **end)

    @method
    def teams_unpark(self, team: str, *, seen: str | None = None) -> Steps[TeamParkReply]:
        """End the team's park. A role's own park goes on."""
        return _in_parts(catalog.TEAM_UNPARK, team=team, seen=seen)

    @method
    def alerts_ack(
        self,
        team: str,
        role: str,
        *,
        for_: Duration | None = None,
        note: str = "",
        incident: str | None = None,
        seen: str | None = None,
    ) -> Steps[AckReply]:
        """Stop a role's pages, by default for 4 hours. With no agent id, the login name is used."""
        ack = {"agent": settings.acknowledger(self.agent), "note": note, "incident": incident}
        lasts = seconds_if_given("for_", for_)
        return self._call(catalog.ACK, team=team, role=role, for_seconds=lasts, seen=seen, **ack)

    @method
    def alerts_ack_many(
        self,
        team: str,
        roles: Mapping[str, str | None],
        *,
        for_: Duration | None = None,
        note: str = "",
    ) -> Steps[AckManyReply]:
        """`roles` has each role's `seen`, or None. The reply lists the roles that were refused."""
        ack = {"team": team, "agent": settings.acknowledger(self.agent), "note": note}
        lasts, parts = seconds_if_given("for_", for_), list[AckManyReply]()
        for alerts in batches({"role": role, "seen": seen} for role, seen in roles.items()):
            parts += [
                (yield from self._call(catalog.ACK_MANY, alerts=alerts, for_seconds=lasts, **ack))
            ]
        return AckManyReply(
            team=team,
            incidents=tuple(each for part in parts for each in part.incidents),
            refused=tuple(each for part in parts for each in part.refused),
        )

    @method
    def alerts_unack(self, team: str, role: str, *, seen: str | None = None) -> Steps[AckReply]:
        """Take back the role's acknowledgement. The next sweep pages its maintainer."""
        agent = settings.acknowledger(self.agent)
        return self._call(catalog.UNACK, team=team, role=role, agent=agent, seen=seen)

    @method
    def evict(
        self, team: str, role: str, agent: str, *, force: bool = False, seen: str | None = None
    ) -> Steps[RoleStatus]:
        """End a lease. With `force`, the next holder does not wait for supervised work to stop."""
        return self._call(catalog.EVICT, team=team, role=role, agent=agent, force=force, seen=seen)

    @method
    def repair(self, team: str, role: str) -> Steps[RoleStatus]:
        """Repair a role whose record is damaged, or was written by a clock that was ahead."""
        return self._call(catalog.REPAIR, team=team, role=role)

    @method
    def delete(self, team: str, role: str) -> Steps[DeleteReply]:
        return self._call(catalog.DELETE, team=team, role=role)

    @method
    def sweep(
        self,
        team: str | None = None,
        *,
        dry_run: bool = False,
        source: Source | str | None = None,
        every: Duration | None = None,
    ) -> Steps[SweepReply]:
        """Escalate overdue roles, and deliver waiting alerts. A scheduler gives its period."""
        sweeper = {"source": source, "every_seconds": every and seconds("every", every)}
        return self._call(catalog.SWEEP, team=team, dry_run=dry_run, **sweeper)

    # Teams and tidying

    @method
    def teams(self, team: str | None = None) -> Steps[list[Team]]:
        """Without a team, the key's own or, straight on the store, every team."""
        return self._rows(catalog.TEAMS, team=team)

    @method
    def teams_delete(self, team: str) -> Steps[TeamDeleteReply]:
        """Delete a team with all of its records. If it raises, calling again goes on."""
        return _in_parts(catalog.TEAM_DELETE, team=team)

    @method
    def prune(self, team: str, older_than: Duration, *, dry_run: bool = False) -> Steps[PruneReply]:
        """Remove old history, markers, archived mail and agents. Calling again is safe."""
        age = seconds("older_than", older_than)
        return _in_parts(catalog.PRUNE, team=team, older_than_seconds=age, dry_run=dry_run)

    @method
    def presence_forget(self, team: str, agent: str) -> Steps[ForgetReply]:
        """Take an agent off the roster, until its next beat. Its leases and mail stay."""
        return self._call(catalog.FORGET, team=team, agent=agent)

    # Files, import and export

    @method
    def file(self, team: str, path: str) -> Steps[FileText]:
        """`path` is what follows `team/TEAM/`, such as `roles/reviewer.md`."""
        return self._call(catalog.DOWNLOAD, team=team, path=path)

    @method
    def files(self, team: str, path: str = "") -> Steps[list[FolderEntry]]:
        return self._rows(catalog.LIST, team=team, path=path)

    @method
    def file_upload(self, team: str, path: str, text: str) -> Steps[FileChange]:
        return self._call(catalog.UPLOAD, team=team, path=path, text=text)

    @method
    def file_delete(self, team: str, path: str) -> Steps[FileChange]:
        from watchbill.documents.paths import Kind, file_at

        session = None
        if (place := file_at(path)) and place.kind is Kind.LEASE:
            session = self.sessions.session_for_file(team, place.owner, place.stem, self.agent)
        return self._call(catalog.REMOVE, team=team, path=path, session=session)

    @method
    def export(self, team: str) -> Steps[list[ExportRow]]:
        """All of a team's records. Needs an admin key."""
        return self._rows(catalog.EXPORT, team=team)

    @method
    def import_(
        self, team: str, pieces: Sequence[TransferRecord], *, dry_run: bool = False
    ) -> Steps[ImportReply]:
        """Bring in up to 200 of the records that `export` gives, in its order."""
        return self._call(catalog.IMPORT, team=team, pieces=pieces, dry_run=dry_run)

    @method
    def tasks_sync(
        self, team: str, tasks: Sequence[Task] = (), *, remove: Sequence[str] = ()
    ) -> Steps[SyncReply]:
        """Store and forget tasks, up to 200 of each."""
        return self._call(catalog.SYNC, team=team, tasks=tasks, remove=remove)


def _until_met(timeout: Duration | None, **fields: object) -> Steps[WaitReply]:
    limit = math.inf if timeout is None else seconds("timeout", timeout)
    return until_met(request_for(catalog.WAIT, **fields), limit)


def _in_parts(operation: Operation[Any, PartT], /, **fields: object) -> Steps[PartT]:
    """Follow the cursor, and return one reply with the counts and lists of all parts added up."""
    request = request_for(operation, **fields)
    total = yield from call(operation, request)
    while total.cursor:
        part = yield from call(operation, replace(request, cursor=total.cursor))
        sums = {
            name: getattr(total, name) + getattr(part, name)
            for name in part.__struct_fields__
            if type(getattr(part, name)) in (int, tuple)
        }
        total = replace(part, **sums)
    return total
