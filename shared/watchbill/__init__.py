"""Durable roles, leases and presence for teams of agents."""

# Importing this package loads no other module, not even `typing`.
TYPE_CHECKING = False

__all__ = [
    "AlreadyExists",
    "AsyncClient",
    "AsyncLease",
    "BadInput",
    "Changed",
    "Client",
    "ClockSkew",
    "Forbidden",
    "KeyRefused",
    "Lease",
    "LeaseLost",
    "Message",
    "NoAnswer",
    "NoMail",
    "NotFound",
    "NotGranted",
    "RenewalFailed",
    "Stalled",
    "Unreachable",
    "Unreadable",
    "WatchbillError",
]

if TYPE_CHECKING:
    from watchbill.client.async_client import AsyncClient, AsyncLease
    from watchbill.client.client import Client, Lease
    from watchbill.client.messages import Message
    from watchbill.client.renewal import RenewalFailed, Stalled
    from watchbill.fold.errors import (
        AlreadyExists,
        BadInput,
        Changed,
        ClockSkew,
        Forbidden,
        KeyRefused,
        LeaseLost,
        NoAnswer,
        NoMail,
        NotFound,
        NotGranted,
        Unreachable,
        Unreadable,
        WatchbillError,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'watchbill' has no attribute {name!r}")
        from watchbill.lazy import load

        modules = {
            **dict.fromkeys(("Client", "Lease"), "client.client"),
            **dict.fromkeys(("AsyncClient", "AsyncLease"), "client.async_client"),
            **dict.fromkeys(("RenewalFailed", "Stalled"), "client.renewal"),
            "Message": "client.messages",
        }
        return load(f"{modules.get(name, 'fold.errors')}:{name}")
