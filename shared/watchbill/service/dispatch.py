"""From an operation to its handler, once the caller's key allows it."""

import msgspec
from msgspec.structs import replace

from watchbill.fold import access
from watchbill.fold.access import AccessKey, Scope
from watchbill.lazy import load
from watchbill.operations.base import Operation, ReplyT, RequestT
from watchbill.operations.sweep import SweepRequest
from watchbill.repository.context import Context


class Service(msgspec.Struct, frozen=True):
    """The backend that does the work."""

    context: Context
    # A call with `wait_seconds` blocks, as it does through `serve`. See `waiting`.
    long_polls: bool = False

    def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        if key := self.context.key:
            access.require_scope(key, operation.scope, operation.path)
            access.require_team(key, getattr(request, "team", None))
            if operation.actor:
                access.require_agent(key, getattr(request, operation.actor))
        reply: ReplyT
        if self.long_polls and getattr(request, "wait_seconds", None):
            reply = load("service.pending:long_poll")(Service(self.context), operation, request)
        elif key and key.role_patterns:
            reply = load(operation.handler)(self._limited(key, operation, request), request)
        else:
            reply = load(operation.handler)(self.context, request)
        return reply

    def _limited(
        self, key: AccessKey, operation: Operation[RequestT, ReplyT], request: RequestT
    ) -> Context:
        """Refuse what the key's role patterns rule out, and hide other roles from the rest."""
        from watchbill.repository.role_filter import RoleFilter

        # An admin's operation that names no role is about them all, and so is a sweep.
        of_the_team = operation.scope is Scope.ADMIN and not hasattr(request, "role")
        if of_the_team or isinstance(request, SweepRequest):
            access.require_every_role(key, operation.path)
        for role in (getattr(request, "role", None), *getattr(request, "roles", ())):
            access.require_role(key, role)
        access.require_mailbox(key, getattr(request, "to", None) or "")
        return replace(self.context, store=RoleFilter(self.context.store, key))

    def waiting(self) -> "Service":
        """A service for a client, which long polls if the store can say when it has changed."""
        return Service(self.context, self.context.store.local)

    def close(self) -> None:
        """Close the store's connection, if it keeps one. A later call opens it again."""
        self.context.store.close()

    def with_key(self, key: AccessKey) -> "Service":
        return Service(replace(self.context, key=key))
