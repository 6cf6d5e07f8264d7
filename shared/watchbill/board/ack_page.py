"""The page that an alert's link opens. It has no script, and loads nothing."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from html import escape

from watchbill.board.page import FOLDER
from watchbill.fold.alerts.alert import board_fragment
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.escalation import ACK_SECONDS
from watchbill.fold.alerts.incident import IncidentState, IncidentStatus
from watchbill.fold.text import is_web_address, printable
from watchbill.fold.times import apart, spell_duration
from watchbill.service.alerts.incidents import Linked
from watchbill.service.board_paging import paging_words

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


def summary(shown: Linked) -> str:
    incident, facts, row = shown.incident, shown.facts, condition(shown.incident.kind)
    last, runbook = facts.ending, shown.runbook or ""
    explained = row.explanation(last.how if last else "", facts.detail)
    cause = explained.removeprefix("Cause: ") if explained else facts.detail
    paging = "".join(
        theirs(text) if index % 2 else escape(text)
        for index, text in enumerate(paging_words(incident))
    )
    known = {
        "Cause": theirs(cause[:1].upper() + cause[1:]),
        "Agents": "" if last else theirs(", ".join(facts.agents)),
        "Last holder": f"{theirs(last.agent)}, until {_when(last.until, incident)}" if last else "",
        "Last summary": theirs(last.summary) if last else "",
        "Runbook": f'<a href="{escape(runbook)}" rel="noreferrer">{theirs(runbook)}</a>'
        if is_web_address(runbook)
        else theirs(runbook),
    }
    return (
        f'<section class="{"notice" if incident.ack else "alarm"}">'
        f"<h1>{theirs(incident.role)} {escape(row.predicate)}</h1>"
        f'<p class="soft">In team {theirs(incident.team)}. It began '
        f"{_when(incident.since, incident)}.</p>"
        f'{_facts(known)}<p class="paging">{paging}</p></section>'
    )


def output(shown: Linked) -> str:
    if not (shown.facts.ending and (text := shown.facts.ending.output)):
        return ""
    return f"<section><h2>Its output ended</h2><pre>{theirs(text)}</pre></section>"


def ended(incident: IncidentStatus, posted: bool) -> str:
    assert incident.ended_at
    taken, waits = incident.last_ack, incident.state is IncidentState.RECOVERING
    known = {
        "Began": _when(incident.since, incident),
        "Ended": _when(incident.ended_at, incident),
        "Paged": theirs(", ".join(reversed(incident.paged))),
        "Acknowledged by": theirs(taken.by + (taken.note and f": {taken.note}")) if taken else "",
    }
    advice = (
        "It is flapping, so this link works again if the trouble returns within the hour."
        if waits and incident.flapping
        else "If the role is in trouble again, use the link in its latest alert."
    )
    return (
        '<section class="held"><h1>This incident is over</h1>'
        f"<p>Role {theirs(incident.role)} in team {theirs(incident.team)} "
        f"{theirs(incident.outcome or '')}.</p>{_facts(known)}"
        f'<p class="soft">{"Nothing was left to do. " if posted else ""}{advice}</p></section>'
    )


def form(incident: IncidentStatus, action: str, token: str, name: str, note: str) -> str:
    """Once it is acknowledged the form is folded away, so that a second tap finds no button."""
    ack, lasts = incident.ack, spell_duration(ACK_SECONDS)
    buttons = (
        f"<button>Acknowledge for {lasts} from now</button>"
        '<button name="take_back" value="yes">Take the acknowledgement back</button>'
        if ack
        else '<button class="primary">Acknowledge</button>'
        f'<p class="soft">This stops the pages about this role for {lasts}, or until it is well, '
        "and tells those who were paged. If the trouble outlasts that, they are paged again.</p>"
    )
    fields = (
        f'<form method="post" action="{escape(action)}">'
        f'<input type="hidden" name="token" value="{escape(token)}">'
        f'<input type="hidden" name="seen" value="{escape(incident.seen or "")}">'
        f'<label>Your name<input name="name" value="{escape(name)}" autocapitalize="off"></label>'
        f'<label>Note (optional)<input name="note" value="{escape(note)}"></label>{buttons}</form>'
    )
    folded = f"<details><summary>Take it over, or take it back</summary>{fields}</details>"
    return folded if ack else fields


def refusal(text: str) -> str:
    return f'<section class="alarm"><p class="refusal" role="alert">{theirs(text)}</p></section>'


def _facts(known: Mapping[str, str]) -> str:
    rows = (f"<dt>{label}</dt><dd>{html}</dd>" for label, html in known.items() if html)
    return f"<dl>{''.join(rows)}</dl>"


def _when(at: datetime, incident: IncidentStatus) -> str:
    """With no script the reader's zone is not known, so the page says how long ago it was too."""
    return f"{apart(at, incident.at)} ago ({at:%d %b %Y, %H:%M} UTC)"


def notice(title: str, text: str, tone: str = "") -> str:
    return f'<section class="{tone}"><h1>{escape(title)}</h1><p>{escape(text)}</p></section>'


def board_link(team: str, role: str) -> str:
    address = escape(f"./{board_fragment(team, role)}")
    return f'<p><a href="{address}">Open the role on the board</a>, which needs a key.</p>'


def theirs(text: str) -> str:
    shown = printable(text.replace("\r\n", "\n"), keep="\n\t")
    return f"<bdi>{escape(shown)}</bdi>" if text else ""


@cache
def _style() -> str:
    return "".join((FOLDER / name).read_text("utf-8") for name in ("board.css", "ack.css"))
