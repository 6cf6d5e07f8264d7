"""What a message says: facts for a program, and plain text for a person."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.conditions import CONDITIONS
from watchbill.fold.names import distinct
from watchbill.fold.text import is_web_address
from watchbill.fold.times import iso

EMAIL_LIMIT = 64 * 1024
SUBJECT_LIMIT = 99
# Room for the line that counts the alerts left out.
_CLOSING_BYTES = 200
_RECIPIENTS_NAMED = 4
# A message has the most of these last lines of output that it has room for.
_OUTPUT_LINES = (40, 5, 0)


def severity_of(alert: Alert) -> str:
    """The role's own, else that of the trouble. News of an incident is only `info`."""
    row = CONDITIONS.get(alert.kind)
    return alert.severity or (row.severity if row else "info")


def facts(alert: Alert) -> dict[str, object]:
    """The alert as JSON, with every key present even when its value is null."""
    asked = alert.question
    return {
        "id": alert.id,
        "kind": alert.kind,
        "team": alert.team,
        "role": alert.role,
        "at": iso(alert.at),
        "since": iso(alert.since) if alert.since else None,
        "incident": alert.incident,
        "about": alert.trouble,
        "recipients": alert.recipients,
        "agents": alert.agents,
        "text": alert.headline,
        "advice": alert.advice,
        "severity": severity_of(alert),
        "cause": alert.cause,
        "exit_code": alert.exit_code,
        "summary": alert.summary or None,
        "output": alert.output or None,
        "detail": alert.detail or None,
        "question": asked and {"id": asked.id, "text": asked.text, "options": asked.options},
        "runbook": alert.runbook,
        "step": alert.step if alert.is_page else None,
        "flapping": alert.flapping,
        "left_out": alert.left_out.incidents if alert.left_out else None,
        "next": alert.next,
        "next_at": iso(alert.next_at) if alert.next_at else None,
        "board_url": alert.board_url,
        "ack_url": alert.ack_url,
    }


def title(alerts: Sequence[Alert]) -> str:
    if len(alerts) == 1:
        return alerts[0].headline
    kinds = Counter(alert.kind for alert in alerts)
    return f"{len(alerts)} role alerts: " + ", ".join(f"{n} {kind}" for kind, n in kinds.items())


def subject(alerts: Sequence[Alert]) -> str:
    return cut(_one_line(f"Watchbill: {title(alerts)}"), SUBJECT_LIMIT)


def links(alert: Alert) -> dict[str, str]:
    """By their labels. A runbook is a link only if it is a plain web address."""
    runbook = alert.runbook if is_web_address(alert.runbook or "") else None
    action = "Answer" if alert.question else "Acknowledge"
    found = {"Runbook": runbook, action: alert.ack_url, "Board": alert.board_url}
    return {label: url for label, url in found.items() if url}


def plain_text(
    alerts: Sequence[Alert],
    limit: int,
    escape: Callable[[str], str] = str,
    link: Callable[[str], str] = str,
) -> str:
    """Fit `limit` bytes by dropping detail, then links, then alerts, which the last line counts."""
    names = distinct(*(name for alert in alerts for name in alert.recipients))
    opening = f"Watchbill, for {', '.join(names[:_RECIPIENTS_NAMED])}"
    if len(names) > _RECIPIENTS_NAMED:
        opening += " and others"
    if len(alerts) > 1:
        opening += f": {title(alerts)}"

    def entry(alert: Alert, lines: list[str], labels: Sequence[str]) -> str:
        urls = [f"{name}: {link(url)}" for name, url in links(alert).items() if name in labels]
        return "\n  ".join([*(escape(_one_line(line)) for line in lines), *urls])

    all_links = ("Runbook", "Acknowledge", "Answer", "Board")
    forms: list[tuple[Callable[[Alert], list[str]], Sequence[str], str]] = [
        *((partial(_in_full, output_lines=most), all_links, "\n\n") for most in _OUTPUT_LINES),
        (_in_brief, all_links[1:], "\n"),
        (_in_brief, (), "\n"),
    ]
    for describe, labels, gap in forms:
        entries = [escape(opening), *(entry(each, describe(each), labels) for each in alerts)]
        if len((text := gap.join(entries)).encode()) <= limit:
            return text
    shown = cut(text, limit - _CLOSING_BYTES).split("\n")[:-1]
    left = len(alerts) - len(shown[1:])
    return "\n".join([*shown, f"and {left} more, which `watchbill alerts list TEAM` shows"])


def cut(text: str, limit: int) -> str:
    """Shorten the text to at most `limit` bytes."""
    encoded = text.encode()
    return text if len(encoded) <= limit else encoded[: limit - 3].decode(errors="ignore") + "..."


def _one_line(text: str) -> str:
    """A line break in a summary or a note could pass for a line of the alert's own."""
    return " ".join(text.splitlines())


def _in_full(alert: Alert, output_lines: int) -> list[str]:
    unlinked = replace(alert, runbook=None) if "Runbook" in links(alert) else alert
    step = f"Step {alert.step + 1} of the chain, for {alert.recipients[0]}"
    standing = (
        [f"{step}. Severity: {severity_of(alert)}."] if alert.is_page and alert.incident else []
    )
    advice = [alert.advice] if alert.is_page else []
    # The mark keeps a line of output from passing for one of the alert's own.
    quoted = [f"| {line}" for line in alert.output.splitlines()[::-1][:output_lines][::-1]]
    output = ["Its output ended:", *quoted] if quoted else []
    return [f"{alert.headline}. [{alert.id}]", *standing, *unlinked.particulars, *output, *advice]


def _in_brief(alert: Alert) -> list[str]:
    return [f"{alert.kind} {alert.team}/{alert.role} [{alert.id}]"]
