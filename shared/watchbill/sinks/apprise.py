"""Email, Teams, Discord, ntfy and the other services of Apprise, which is an optional extra."""

import re
import time
from collections.abc import Sequence

from watchbill.fold.alerts.alert import ACKNOWLEDGED, RECOVERED, TEST, Alert
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import BadInput
from watchbill.sinks.address import Address
from watchbill.sinks.content import EMAIL_LIMIT, plain_text, subject
from watchbill.sinks.http_client import exempt_from_proxy, is_loopback
from watchbill.sinks.https import TOO_SLOW, unlogged

try:
    import apprise
except ImportError:
    raise BadInput(
        "an apprise sink needs the apprise extra; in a clone of Watchbill, run "
        "`uv tool install --force '.[apprise]'`, or `pip install '.[apprise]'` in this environment"
    ) from None

# A service with short messages gets the text in about this many parts, a second apart.
PARTS = 3
SHORTEST_LIMIT = 480
# Chat services act on mentions and masked links even in plain text. A zero-width space at these
# places breaks them.
_MARKUP = re.compile(
    r"(?<=@)(?=(?:all|channel|everyone|here|room)\b)|(?<=<)(?=[@!#]|https?:)|(?<=\])(?=\()"
)
_TYPES = {
    RECOVERED: apprise.NotifyType.SUCCESS,
    ACKNOWLEDGED: apprise.NotifyType.INFO,
    TEST: apprise.NotifyType.INFO,
}


def service_name(url: str) -> str:
    """Only this is shown of the URL, since even its host may be a token or a private topic."""
    with unlogged():
        return str(_service(url).service_name)


def send(address: Address, alerts: Sequence[Alert], deadline: float) -> Refusal | None:
    with unlogged():
        service = _service(address.url)
        limit = min(max(PARTS * service.body_maxlen, SHORTEST_LIMIT), EMAIL_LIMIT)
        types = [_TYPES.get(alert.kind, apprise.NotifyType.FAILURE) for alert in alerts]
        if (seconds := deadline - time.monotonic()) <= 0:
            return TOO_SLOW
        if is_loopback(_host(service)):
            exempt_from_proxy(_host(service))
        service.socket_connect_timeout = service.socket_read_timeout = seconds
        with apprise.Apprise(service, asset=service.asset).notify(
            title=_inert(subject(alerts)),
            body=plain_text(alerts, limit, _inert),
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=max(types, key=lambda each: each is apprise.NotifyType.FAILURE),
        ) as result:
            # Apprise does not say whether a failure will pass, so every one is retried.
            return None if result else Refusal(f"{service.service_name} did not take the message")


def _service(url: str) -> apprise.NotifyBase:
    # With a timeout of its own, Apprise would send from a small pool that slow sinks could fill.
    asset = apprise.AppriseAsset(http_redirects=False, async_mode=False, service_timeout=0)
    service = apprise.Apprise.instantiate(url, asset)
    if service is None:
        raise BadInput(
            "url is not one that Apprise can use here; `apprise --details` lists each service's "
            "form, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS"
        )
    in_clear = service.protocol and service.secure_protocol and not service.secure
    if in_clear and not is_loopback(_host(service)):
        raise BadInput(
            "url is not encrypted, which is allowed only to loopback; use the scheme that ends "
            "in s, such as mailtos:// or ntfys://"
        )
    service.overflow_mode = apprise.OverflowMode.SPLIT
    # An optional service reports success whatever happens, which would lose alerts.
    service.optional = False
    return service


def _host(service: apprise.NotifyBase) -> str:
    return str(service.host or "").strip("[]").lower()


def _inert(text: str) -> str:
    return _MARKUP.sub("\u200b", text)
