"""What a question's link shows: the question and a form, or how it was closed."""

from html import escape

from watchbill.board.ack_page import theirs
from watchbill.fold.roles.question import QuestionStatus


def form(
    question: QuestionStatus, action: str, token: str, name: str, typed: str, refusal: str
) -> str:
    """No option is chosen to begin with, so a stray tap or Enter approves nothing."""
    choices = "".join(
        f'<label><input type="radio" name="answer" value="{escape(each)}" required>'
        f"{theirs(each)}</label>"
        for each in question.options
    )
    field = (
        f"<fieldset><legend>Your answer</legend>{choices}</fieldset>"
        if choices
        else '<label>Your answer<textarea name="answer" rows="3" required>'
        f"{escape(typed)}</textarea></label>"
    )
    return (
        f'<section class="notice"><h1>{theirs(question.role)} has a question</h1>'
        f'{_asked(question)}</section><form method="post" action="{escape(action)}">'
        f'<input type="hidden" name="token" value="{escape(token)}">{field}'
        f'<label>Your name<input name="name" value="{escape(name)}" autocapitalize="off"></label>'
        + (f'<p class="refusal" role="alert">{theirs(refusal)}</p>' if refusal else "")
        + '<button class="primary">Send the answer</button>'
        '<p class="soft">The first answer stands, and cannot be changed.</p></form>'
    )


def closed(question: QuestionStatus, *, by_reader: bool) -> str:
    title = "Answered" if by_reader else f"Already {question.state}"
    said = f'<p class="asked">{theirs(question.answer)}</p>' if question.answer else ""
    return (
        f'<section class="{"held" if by_reader else "notice"}"><h1>{escape(title)}</h1>{said}'
        f'<p class="soft">By {theirs(question.closed_by or "")}, '
        f"{question.closed_at:%d %b %Y, %H:%M} UTC.</p></section>"
        f"<section>{_asked(question)}</section>"
    )


def _asked(question: QuestionStatus) -> str:
    return (
        f'<p class="soft">{theirs(question.agent)} asked in team {theirs(question.team)}, '
        f"{question.asked_at:%d %b %Y, %H:%M} UTC (question {theirs(question.id)}):</p>"
        f'<blockquote class="asked">{theirs(question.text)}</blockquote>'
    )
