"""An alert's link. Mail scanners open links, so a GET only shows a form, and its POST acts."""

import logging
from collections.abc import Mapping

from watchbill.api.decoding import query_fields
from watchbill.api.exchange import HttpRequest, HttpResponse, require_method
from watchbill.board import ack_page, question_page
from watchbill.fold.alerts.links import Link, read_token
from watchbill.fold.errors import (
    AlreadyExists,
    BadInput,
    Changed,
    Forbidden,
    NotFound,
    TooLarge,
    WatchbillError,
    WrongMethod,
)
from watchbill.fold.limits import REQUEST_BYTES
from watchbill.repository.context import Context
from watchbill.service import questions
from watchbill.service.alerts.incidents import ack_by_link, read_link, signer

log = logging.getLogger(__name__)

ACK_PATH = "/ack"


def answer_link(
    ctx: Context,
    request: HttpRequest,
    methods: tuple[str, ...],
    admin_url: str | None,
    has_board: bool,
) -> HttpResponse:
    """On a stack the form posts to `admin_url`, since the status function cannot write."""
    form_url = admin_url and admin_url.rstrip("/") + ACK_PATH
    allow = {}
    try:
        require_method(request, *methods)
        status, title, body = _answer(ctx, request, form_url, has_board)
    except WatchbillError as error:
        status, (title, text) = error.http_status, _explained(error)
        body = ack_page.notice(title, text)
        allow = {"allow": error.facts["allow"]} if isinstance(error, WrongMethod) else {}
    html, headers = ack_page.document(title, body, form_url)
    return HttpResponse(status, html, "text/html; charset=utf-8", headers | allow)


def _answer(
    ctx: Context, request: HttpRequest, form_url: str | None, has_board: bool
) -> tuple[int, str, str]:
    if len(request.body) > REQUEST_BYTES:
        raise TooLarge(f"the form is over the limit of {REQUEST_BYTES:,} bytes; send less")
    posted = request.method == "POST"
    fields = query_fields(request.body.decode(errors="replace") if posted else request.query)
    token, name, note = (fields.get(each, [""])[0].strip() for each in ("token", "name", "note"))
    # A relative action keeps a proxy's prefix.
    action = form_url or ACK_PATH.lstrip("/")
    if (linked := read_token(token)).question:
        given = fields.get("answer", [""])[0].replace("\r\n", "\n") if posted else None
        return _question(ctx, linked, action, token, name, given)
    status, said = _act(ctx, fields, token, name, note) if posted else (200, "")
    shown = read_link(ctx, token)
    board = ack_page.board_link(shown.incident.team, shown.incident.role) if has_board else ""
    if shown.incident.ended_at:
        # As with a link that is not known, the status tells a program that nothing can be done.
        return NotFound.http_status, "It is over", ack_page.ended(shown.incident, posted) + board
    typed = (name or shown.to, note if status != 200 else "")
    form = ack_page.form(shown.incident, action, token, *typed)
    title = "Acknowledged" if shown.incident.ack else "Acknowledge"
    return status, title, said + ack_page.summary(shown) + form + ack_page.output(shown) + board


def _act(
    ctx: Context, fields: Mapping[str, list[str]], token: str, name: str, note: str
) -> tuple[int, str]:
    """The status, and what the page says first. A form that is sent again acts only once."""
    mark, take_back = fields.get("seen", [None])[0], "take_back" in fields
    try:
        ack_by_link(ctx, token, name, note, mark, take_back=take_back)
    except BadInput as error:
        return error.http_status, ack_page.refusal(f"Nothing was done: the {error}.")
    except (Changed, NotFound) as error:
        shown = read_link(ctx, token)
        stands = (ack.by, ack.note) if (ack := shown.incident.ack) else None
        if stands != (None if take_back else (signer(shown.to, name), note)):
            text = "Nothing was done, because this changed after you opened it. Look again below."
            return error.http_status, ack_page.refusal(text)
    if take_back:
        return 200, ack_page.notice("Taken back", "The pages will go on.", "notice")
    return 200, ack_page.notice("Acknowledged", "Those who were paged will be told.", "held")


def _question(
    ctx: Context, link: Link, action: str, token: str, name: str, given: str | None
) -> tuple[int, str, str]:
    """`given` is the answer that was posted. With None the page is only shown."""
    status, refusal = 200, ""
    try:
        if given is not None:
            answered = questions.answer_by_link(ctx, link, name, given)
            return status, "Answered", question_page.closed(answered, by_reader=True)
    except (AlreadyExists, BadInput, Forbidden, NotFound) as error:
        status, refusal = error.http_status, f"Not answered: {error}."
    try:
        question = questions.read_link(ctx, link)
    except NotFound as error:
        text = "This link's question is no longer open. A new question comes with a new link."
        return error.http_status, "Nothing to answer", ack_page.notice("Nothing to answer", text)
    if question.closed_at:
        return status, f"Already {question.state}", question_page.closed(question, by_reader=False)
    form = question_page.form(question, action, token, name or link.to, given or "", refusal)
    return status, "Question", form


def _explained(error: WatchbillError) -> tuple[str, str]:
    if isinstance(error, NotFound):
        return "Nothing to acknowledge", (
            "This link's incident is over, and no record of it is left. If the role is in trouble "
            "again, use the link in its latest alert."
        )
    if isinstance(error, WrongMethod):
        return "Open the alert's link", "This address shows nothing. Use the link in the alert."
    if isinstance(error, BadInput):
        return "This link cannot be used", f"{str(error)[0].upper()}{str(error)[1:]}."
    # The cause names the table or file, and the caller may be anyone.
    log.error("cannot answer a link: %s", error)
    return "Try again", (
        "The service cannot use its store just now, so the pages may go on. Open the link again "
        "in a moment."
    )
