"""The page that an alert's link opens. It has no script, and loads nothing."""

import secrets
from functools import cache
from html import escape
from urllib.parse import quote

from watchbill.board.page import FOLDER
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.escalation import ACK_SECONDS
from watchbill.fold.alerts.incident import IncidentStatus
from watchbill.fold.times import apart, spell_duration
from watchbill.service.board import paging_words

POLICY = (
    "default-src 'none'; style-src 'nonce-{0}'; img-src data:; form-action {1}; base-uri 'none'; "
    "frame-ancestors 'none'"
)


def document(title: str, body: str, form_url: str | None = None) -> tuple[bytes, dict[str, str]]:
    """The address holds the token, so no other site or search engine may learn of it."""
    nonce = secrets.token_urlsafe()
    html = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">'
        f'<title>{escape(title)} · Watchbill</title><style nonce="{nonce}">{_style()}</style>'
        f"<main>{body}</main></html>"
    )
    return html.encode(), {
        "content-security-policy": POLICY.format(nonce, form_url or "'self'"),
        "cross-origin-opener-policy": "same-origin",
        "referrer-policy": "no-referrer",
        "x-frame-options": "DENY",
        "x-robots-tag": "noindex, nofollow",
    }


def summary(incident: IncidentStatus) -> str:
    trouble = condition(incident.kind).predicate
    paging = "".join(
        _theirs(text) if index % 2 else escape(text)
        for index, text in enumerate(paging_words(incident))
    )
    return (
        f'<section class="{"notice" if incident.ack else "alarm"}">'
        f"<h1>{_theirs(incident.role)} {escape(trouble)}</h1>"
        f'<p class="soft">In team {_theirs(incident.team)}, for '
        f"{apart(incident.since, incident.at)}, since {incident.since:%d %b %Y, %H:%M} UTC.</p>"
        f'<p class="paging">{paging}</p></section>'
    )


def form(action: str, token: str, name: str, note: str, refusal: str = "") -> str:
    return (
        f'<form method="post" action="{escape(action)}">'
        f'<input type="hidden" name="token" value="{escape(token)}">'
        f'<label>Your name<input name="name" value="{escape(name)}" autocapitalize="off"></label>'
        f'<label>Note (optional)<input name="note" value="{escape(note)}"></label>'
        + (f'<p class="refusal" role="alert">{escape(refusal)}</p>' if refusal else "")
        + '<button class="primary">Acknowledge</button>'
        f'<p class="soft">This stops the pages about this role for {spell_duration(ACK_SECONDS)}, '
        "or until it is well, and tells those who were paged. If the trouble outlasts that, they "
        "are paged again.</p></form>"
    )


def notice(title: str, text: str, tone: str = "") -> str:
    return f'<section class="{tone}"><h1>{escape(title)}</h1><p>{escape(text)}</p></section>'


def board_link(role: str) -> str:
    return f'<p><a href="./#role={quote(role, safe="")}">Open the role on the board</a></p>'


def _theirs(text: str) -> str:
    return f"<bdi>{escape(text)}</bdi>" if text else ""


@cache
def _style() -> str:
    return "".join((FOLDER / name).read_text("utf-8") for name in ("board.css", "ack.css"))
