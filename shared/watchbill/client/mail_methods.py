"""The client's methods for messages, a role's mail and checkpoints."""

from msgspec.structs import asdict, replace

from watchbill.client.base import BaseClient, method, time_limit
from watchbill.client.requests import (
    Duration,
    patience,
    request_for,
)
from watchbill.client.sessions import lease_key
from watchbill.client.steps import Steps
from watchbill.client.taking import take_message
from watchbill.client.waiting import until_met
from watchbill.fold.errors import BadInput
from watchbill.fold.inbox import addressed_role
from watchbill.operations import catalog
from watchbill.operations.inbox import ArchiveReply, InboxMessage, Sent
from watchbill.operations.mail import (
    Checkpoint,
    DoneReply,
    QueuedReply,
    SaveCheckpointReply,
    TakeReply,
)
from watchbill.operations.waiting import WaitReply


class MailMethods(BaseClient):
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
        request = request_for(catalog.WAIT, team=team, until="mail", member=self._member(member))
        return until_met(request, time_limit(timeout))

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
        return self._reply_to(team, role, name, time_limit(timeout))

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
        request = self._signed(catalog.TAKE, team, role, token, one_at_a_time=one_at_a_time)
        under_hold = self.sessions.under_hold(lease_key(team, role, self.agent))
        return take_message(request, patience(wait), under_hold)

    @method
    def inbox_done(
        self, team: str, role: str, name: str, reply: str | None = None, *, token: int | None = None
    ) -> Steps[DoneReply]:
        """Archive a taken message and send its reply, unless the tenure is over."""
        return self._as_holder(catalog.DONE, team, role, token, name=name, reply=reply)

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
        return self._as_holder(
            catalog.RETURN, team, role, token, name=name, failed=failed, reason=reason
        )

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
        return self._as_holder(
            catalog.SAVE_CHECKPOINT, team, role, token, text=text, automatic=automatic
        )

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
