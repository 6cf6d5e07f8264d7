"""Every operation, declared once: its request, reply, route and scope."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# The catalog finds its types in these modules, so each also exports the fold's types that it
# replies with. A module is imported when it is first named.
if TYPE_CHECKING:
    from watchbill.operations import (  # noqa: F401
        alerts,
        base,
        board,
        files,
        flat_role,
        inbox,
        leases,
        mail,
        presence,
        questions,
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
        if find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
