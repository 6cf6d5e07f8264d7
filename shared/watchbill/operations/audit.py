"""Reading the audit log."""

from watchbill.fold.audit import AuditEntry as AuditEntry
from watchbill.operations.base import PagedRequest


class AuditRequest(PagedRequest, kw_only=True):
    """`since` is a duration, counted back on the service's clock, or a time. Default: always."""

    team: str
    since: str | None = None
