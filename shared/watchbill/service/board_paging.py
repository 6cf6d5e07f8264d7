"""What the board says of pages and questions, and whether the caller's key may act on them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from watchbill.fold import access
from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.chain import first_told
from watchbill.fold.alerts.incident import IncidentState, IncidentStatus
from watchbill.fold.errors import Forbidden
from watchbill.fold.roles.question import Question, describe_question
from watchbill.fold.roles.role import Role
from watchbill.fold.text import printable
from watchbill.fold.times import apart
from watchbill.operations.base import Operation
from watchbill.operations.board import OpenQuestion, Paging, Trouble
from watchbill.operations.catalog import ACK, ANSWER, TEAM_PARK, TEAM_UNPARK
from watchbill.repository.context import Context
from watchbill.repository.undelivered import Incidents


def allows(key: AccessKey | None, operation: Operation[Any, Any]) -> bool:
    try:
        access.require_scope(key, operation.scope, operation.name)
        if key and operation in (TEAM_PARK, TEAM_UNPARK):
            access.require_every_role(key, operation.name)
    except Forbidden:
        return False
    return True


def paging_of(key: AccessKey | None, incident: IncidentStatus) -> Paging:
    # The empty name stands for anyone who was not paged.
    names = [name for name in ("", *incident.told) if _may_ack(key, name, incident)]
    return Paging(
        incident=incident.id,
        seen=incident.seen,
        kind=incident.kind,
        says=paging_words(incident),
        acknowledged_by=incident.ack.by if incident.ack else None,
        may_ack=bool(names) and incident.state is not IncidentState.RECOVERING,
        ack_as=next(iter(names), None) or None,
    )


def paging_words(incident: IncidentStatus) -> tuple[str, ...]:
    """Who was paged, who acknowledged and who is next: our words and users' text by turns."""
    now, ack, pairs = incident.at, incident.ack, []
    if incident.paged:
        last = "; the last page was" if incident.paged[1:] else ""
        ago = f"{last} {apart(incident.paged_at, now)} ago" if incident.paged_at else ""
        pairs += [("Paged ", ", ".join(_first_paged_first(incident))), (f"{ago}.\n", "")]
    for each in incident.undelivered:
        pairs.append((f"The page {each}.\n", ""))
    if incident.unreached:
        pairs += [("No sink for ", ", ".join(incident.unreached)), (".\n", "")]
    if ack:
        how = " through a link" if ack.by_link else ""
        lasts = f"{how}, for {apart(ack.until, now)} more{': ' if ack.note else ''}"
        pairs += [("Acknowledged by ", ack.by), (lasts, ack.note.rstrip(".")), (".\n", "")]
    if incident.flapping:
        pairs.append(("It is flapping.\n", ""))
    if incident.state is IncidentState.RECOVERING:
        pairs.append(("It is over, and they have yet to be told.", ""))
    elif incident.next_at is None:
        pairs.append(("Nobody is paged next.", ""))
    else:
        due = f" in {apart(incident.next_at, now)}." if incident.next_at > now else ", due now."
        pairs += [("Next: ", incident.next or "the fallback maintainer"), (due, "")]
    return tuple(text for pair in pairs for text in pair)


def _first_paged_first(incident: IncidentStatus) -> list[str]:
    """`paged` has the latest name first, and the log lacks the middle of a long incident."""
    logged = (name for page in incident.page_log for name in page.to)
    names = dict.fromkeys((*logged, *reversed(incident.paged)))
    return [name for name in names if name in incident.paged]


def _may_ack(key: AccessKey | None, name: str, incident: IncidentStatus) -> bool:
    try:
        access.require_paged(key, name, incident.told)
        if name:
            access.require_agent(key, name)
    except Forbidden:
        return False
    return allows(key, ACK)


def open_questions(
    ctx: Context, role: Role, now: datetime, incidents: Incidents
) -> Iterator[Trouble]:
    for question in role.open_questions:
        incident = next((each for each in incidents if each.question == question.id), None)
        yield Trouble(
            word="question",
            look="request",
            role=role.name,
            says=(
                "has a question from ",
                question.agent,
                f", asked {apart(question.at, now)} ago.",
            ),
            paging=paging_of(None, incident) if incident else None,
            question=_open_question(ctx, role, question),
        )


def _open_question(ctx: Context, role: Role, question: Question) -> OpenQuestion:
    fields = asdict(describe_question(role.team, role.name, question))
    fields["text"] = printable(question.text.replace("\r\n", "\n"), keep="\n\t")
    chain, refusal = (*first_told(role, ctx.fallback), *role.config.escalate_to), None
    # The empty name stands for anyone outside the chain.
    for name in ("", *chain):
        try:
            access.require_scope(ctx.key, ANSWER.scope, "answering")
            access.require_answerer(ctx.key, name, question, chain)
            access.require_agent(ctx.key, name)
        except Forbidden as error:
            refusal = refusal or str(error)
        else:
            return OpenQuestion(**fields, answer_as=name or None)
    return OpenQuestion(**fields, refusal=refusal)
