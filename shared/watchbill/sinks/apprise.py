"""Email, Teams, Discord, ntfy and the other services of Apprise, which is an optional extra."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from watchbill.fold.alerts.alert import ACKNOWLEDGED, RECOVERED, TEST, Alert
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import BadInput
from watchbill.sinks.address import Address
from watchbill.sinks.content import EMAIL_LIMIT, plain_text, subject
from watchbill.sinks.http_client import exempt_from_proxy, is_loopback
from watchbill.sinks.https import TOO_SLOW, unlogged

try:
    import apprise
    from apprise.conversion import text_to_markdown
    from apprise.plugins.email import NotifyEmail
    from apprise.plugins.workflows import NotifyWorkflows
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
    r"(?<=@)(?=(?:all|channel|everyone|here|room)\b)|(?<=<)(?=[@!#]|https?:|at\b)"
    r"|(?<=\])(?=\()",
    re.IGNORECASE,
)
# Apprise 2.4 never encrypts these, whatever the scheme says.
_NEVER_ENCRYPTED = {"growl", "rsyslog", "smpp"}
_TYPES = {
    RECOVERED: apprise.NotifyType.SUCCESS,
    ACKNOWLEDGED: apprise.NotifyType.INFO,
    TEST: apprise.NotifyType.INFO,
}


class _Tally:
    """Which of a service's addresses took a message.

    A service asks `is_delivered` before it sends a part of a message to an address, and calls
    `mark_delivered` if that succeeds. These two methods stand in for Apprise's own.
    """

    def __init__(self, alerts: Sequence[Alert]) -> None:
        self._had_it = set.intersection(*(set(each.reached) for each in alerts))
        self._parts_missed: Counter[str] = Counter()

    def is_delivered(self, key: object, per_message: bool = False) -> bool:
        had_it = _digest(key) in self._had_it
        if _is_address(key, per_message):
            self._parts_missed[_digest(key)] += not had_it
        return had_it

    def mark_delivered(self, key: object, per_message: bool = False) -> None:
        if _is_address(key, per_message):
            self._parts_missed[_digest(key)] -= 1

    def refusal(self, service: apprise.NotifyBase) -> Refusal:
        reached = tuple(key for key, missed in self._parts_missed.items() if not missed)
        places = [str(n) for n, missed in enumerate(self._parts_missed.values(), 1) if missed]
        error = f"{service.service_name} did not take the message"
        if reached and places and len(service) > 1:
            which = f"address {', '.join(places)} of {len(self._parts_missed)}"
            return Refusal(f"{error} for {which}", permanent=True, reached=reached)
        # Apprise does not say whether a failure will pass, so it is retried.
        return Refusal(error)


def service_name(url: str) -> str:
    """Only this is shown of the URL, since even its host may be a token or a private topic."""
    with unlogged():
        service = _service(url)
    if isinstance(service, NotifyEmail) and service.invalid_targets:
        raise BadInput("url has a recipient that is no email address; write to=ADDRESS,ADDRESS")
    is_short_form = isinstance(service, NotifyWorkflows) and not service.power_automate
    if is_short_form and ".powerplatform." in _host(service):
        raise BadInput("url lacks part of the webhook's path; give the whole URL that Teams shows")
    return str(service.service_name)


def send(address: Address, alerts: Sequence[Alert], deadline: float) -> Refusal | None:
    with unlogged():
        service, tally = _service(address.url), _Tally(alerts)
        vars(service).update(is_delivered=tally.is_delivered, mark_delivered=tally.mark_delivered)
        types = [_TYPES.get(alert.kind, apprise.NotifyType.FAILURE) for alert in alerts]
        if (seconds := deadline - time.monotonic()) <= 0:
            return TOO_SLOW
        if is_loopback(_host(service)):
            exempt_from_proxy(_host(service))
        service.socket_connect_timeout = service.socket_read_timeout = seconds
        title, body, body_format = _message(service, alerts)
        with apprise.Apprise(service, asset=service.asset).notify(
            title=title,
            body=body,
            body_format=body_format,
            notify_type=max(types, key=lambda each: each is apprise.NotifyType.FAILURE),
        ) as result:
            return None if result else tally.refusal(service)


def _message(
    service: apprise.NotifyBase, alerts: Sequence[Alert]
) -> tuple[str, str, apprise.NotifyFormat]:
    """Given plain text, a service that reads only Markdown would get its links escaped."""
    limit = min(max(PARTS * service.body_maxlen, SHORTEST_LIMIT), EMAIL_LIMIT)
    text, markdown = apprise.NotifyFormat.TEXT, apprise.NotifyFormat.MARKDOWN
    if service.resolve_format(text) != markdown:
        return _inert(subject(alerts)), plain_text(alerts, limit, _inert), text
    body = plain_text(alerts, limit, _escaped, _markdown_link)
    # Markdown runs lines together unless a blank one is between them.
    return _escaped(subject(alerts)), body.replace("\n  ", "\n\n"), markdown


def _service(url: str) -> apprise.NotifyBase:
    # With a timeout of its own, Apprise would send from a small pool that slow sinks could fill.
    asset = apprise.AppriseAsset(http_redirects=False, async_mode=False, service_timeout=0)
    service = apprise.Apprise.instantiate(url, asset)
    if service is None:
        raise BadInput(
            "url is not one that Apprise can use here; `apprise --details` lists each service's "
            "form, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS"
        )
    if not _is_private(service):
        raise BadInput(
            "url is not encrypted, which is allowed only to loopback; use a scheme that ends "
            "in s, such as mailtos:// or ntfys://, and leave out mode=insecure"
        )
    if isinstance(service, NotifyEmail):
        # A copy shares its mail with another address, so one refusal would fail them both.
        named = {address for _, address in service.targets}
        service.targets += [(False, each) for each in sorted((service.cc | service.bcc) - named)]
        service.cc, service.bcc = set(), set()
    service.overflow_mode = apprise.OverflowMode.SPLIT
    # An optional service reports success whatever happens, which would lose alerts.
    service.optional = False
    # The outbox does the retrying, and Apprise's would repeat what an address has taken.
    service.retry = 0
    return service


def _is_private(service: apprise.NotifyBase) -> bool:
    """Whether the message is encrypted on its way, or never leaves this machine."""
    schemes = service.schemas()  # type: ignore[no-untyped-call]
    urls = (getattr(service, "notify_url", ""), *getattr(service, "relays", ()))
    # These go to hosts other than the URL's own.
    if "aprs" in schemes or any(str(u).startswith(("http://", "ws://")) for u in urls):
        return False
    if isinstance(service, NotifyEmail):
        in_clear = service.secure_mode == "insecure"
    else:
        has_plain_scheme = service.protocol and service.secure_protocol and not service.secure
        in_clear = has_plain_scheme or not _NEVER_ENCRYPTED.isdisjoint(schemes)
    return not in_clear or is_loopback(_host(service))


def _host(service: apprise.NotifyBase) -> str:
    """The host that is connected to. `smtp=` and `xmpp=` override the one in the URL."""
    host = getattr(service, "smtp_host", None) or getattr(service, "xmpp_host", None)
    return str(host or service.host or "").strip("[]").lower()


def _is_address(key: object, per_message: bool) -> bool:
    """Apprise also tracks such things as an icon, and each whole part under a bare object."""
    return not per_message and type(key) is not object


def _digest(key: object) -> str:
    """An address may be a token, so only this much of it is stored."""
    return sha256(repr(key).encode()).hexdigest()[:8]


def _escaped(text: str) -> str:
    return str(text_to_markdown(_inert(text)))  # type: ignore[no-untyped-call]


def _markdown_link(url: str) -> str:
    target = url.replace("(", "%28").replace(")", "%29").replace("\\", "%5C")
    return f"[{_escaped(url.split('/')[2])}]({target})"


def _inert(text: str) -> str:
    return _MARKUP.sub("\u200b", text)
