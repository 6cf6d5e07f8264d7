"""`ask`, `answer`, and the `questions` verbs."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    addressed_argument,
    agent_option,
    team_argument,
    timeout_option,
    token_option,
    typed_or_stdin,
    typed_role,
    verb,
    wait_option,
)
from watchbill.cli.terminal import output
from watchbill.fold.errors import NotFound
from watchbill.fold.roles.question import QuestionStatus
from watchbill.fold.times import age

questions = click.Group("questions", help="List, wait for and withdraw questions to people.")

text_argument = click.argument("text")
question_option = click.option(
    "--question", metavar="ID", help="Which question, if there are several."
)


@verb(team_argument, addressed_argument, text_argument, agent_option, token_option)
@click.option(
    "--option", "options", multiple=True, metavar="TEXT", help="An allowed answer. Repeat it."
)
@wait_option("Wait for the answer, and print it. Exits 4 if none comes.")
def ask(text: str, agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Ask a person TEXT, or stdin if TEXT is -, by paging the chain of a role that you hold."""
    asked = CommandClient(agent).ask(**arguments, text=typed_or_stdin(text))
    if arguments["wait"]:
        _say_answer(asked, as_json)
    else:
        line = f"asked question {asked.id}; its answer will come to the mail of {asked.role}"
        output.answer(as_json, asked, line)


@verb(team_argument, addressed_argument, text_argument, question_option)
@click.option(
    "--agent", metavar="ID", help="Who answers. Default: $WATCHBILL_AGENT, or your login name."
)
def answer(text: str, agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Answer a role's question with TEXT. The first answer stands."""
    answered = CommandClient(agent).answer(**arguments, text=typed_or_stdin(text))
    output.answer(as_json, answered, *question_lines(answered, datetime.now(UTC)))


@verb(team_argument, click.argument("role", type=typed_role, required=False), of=questions)
@click.option("--closed", is_flag=True, help="List those lately answered or withdrawn instead.")
def list_(team: str, role: str | None, closed: bool, as_json: bool) -> None:
    """List the open questions of a team, or of one role."""
    client = CommandClient()
    found = client.questions(team, role, closed=closed)
    if role and not found:
        client.require_role(team, role)
    elif not found and not client.has_roles(team):
        raise NotFound(f"team/{team} has no roles; check the name")
    now = datetime.now(UTC)
    lines = [line for each in found for line in question_lines(each, now, f"{each.role}: ")]
    output.answer(as_json, found, *lines or [f"no {'closed' if closed else 'open'} questions"])


@verb(team_argument, addressed_argument, timeout_option, agent_option, token_option, of=questions)
@click.argument("question")
def wait(agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Wait for the answer to a question of a role that you hold. Exits 4 if none comes."""
    _say_answer(CommandClient(agent).questions_wait(**arguments), as_json)


@verb(team_argument, addressed_argument, question_option, agent_option, token_option, of=questions)
def withdraw(agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Take back a question that needs no answer any more. Its pages stop."""
    withdrawn = CommandClient(agent).questions_withdraw(**arguments)
    output.answer(as_json, withdrawn, f"withdrew question {withdrawn.id}")


def question_lines(question: QuestionStatus, now: datetime, lead: str = "") -> Iterator[str]:
    """Each line of the question is marked, so that none can pass for a line of ours."""
    ago = age(question.asked_at, max(now, question.asked_at))
    yield f"{lead}question {question.id} from {question.agent}, {ago} ago:"
    yield from (f"  > {line}" for line in question.text.splitlines())
    if question.closed_by:
        said = f": {question.answer}" if question.answer else ""
        yield f"  {question.state} by {question.closed_by}{said}"
    elif question.options:
        yield f"  options: {', '.join(question.options)}"


def _say_answer(answered: QuestionStatus, as_json: bool) -> None:
    if as_json:
        output.say_json(answered)
    else:
        output.note(f"answered by {answered.closed_by}")
        output.say_exactly(f"{answered.answer}\n")
