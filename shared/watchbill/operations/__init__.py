"""Every operation, declared once: its request, reply, route and scope."""

from importlib import import_module
from typing import TYPE_CHECKING

# The catalog finds its types in these, so each also exports the fold's types that its replies are.
# A module is imported when it is first named.
__all__ = [
    "alerts",
    "audit",
    "base",
    "board",
    "files",
    "inbox",
    "leases",
    "presence",
    "reports",
    "roles",
    "status",
    "sweep",
    "tasks",
    "tidying",
    "transfer",
    "waiting",
]

if TYPE_CHECKING:
    from watchbill.operations import (
        alerts,
        audit,
        base,
        board,
        files,
        inbox,
        leases,
        presence,
        reports,
        roles,
        status,
        sweep,
        tasks,
        tidying,
        transfer,
        waiting,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
