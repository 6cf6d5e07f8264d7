"""The `inbox` verbs: reading and sending mail, and working through a role's."""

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
    verb,
    wait_option,
)
from watchbill.cli.terminal.output import (
    TROUBLE,
    answer,
    finish,
    note,
    printable,
    say,
    say_exactly,
    say_json,
    say_text,
    warn,
)
from watchbill.cli.terminal.tables import relative
from watchbill.cli.terminal.watch import show, watch_option
from watchbill.fold.errors import NoMail
from watchbill.fold.inbox import NO_TOPIC, address, role_address
from watchbill.fold.times import stamp
from watchbill.operations.inbox import InboxMessage, MessageState

PREVIEW_CHARACTERS = 200

member_argument = click.argument("member")
name_argument = click.argument("name")


@click.group()
def inbox() -> None:
    """Send and read messages, and work through a role's mail."""


@verb(team_argument, member_argument, of=inbox)
@click.option("--archived", is_flag=True, help="List the archive instead.")
@watch_option
def list_(team: str, member: str, archived: bool, watch: bool, as_json: bool) -> None:
    """List the messages to MEMBER (an agent or @ROLE) and to the roles that it holds."""
    member, client = address("member", member), CommandClient()

    def render(messages: list[InboxMessage]) -> str:
        return "\n".join(map(_entry, messages)) or printable(f"no messages for {member}")

    messages = show(lambda: client.inbox(team, member, archived=archived), render, as_json, watch)
    finish(1 if any(message.unreadable for message in messages) else 0)


@verb(team_argument, member_argument, timeout_option, of=inbox)
def wait(team: str, member: str, timeout: float | None, as_json: bool) -> None:
    """Wait until MEMBER has a message that is not archived, and list the first few."""
    member = address("member", member)
    reply = CommandClient().inbox_wait(team, member, timeout=timeout)
    # Whoever waited wants the news first, and the message's name only to act on it.
    entries = [line for each in reply.messages for line in (_preview(each), f"    {_label(each)}")]
    answer(as_json, reply, *entries or [f"no messages for {member}"])
    finish(0 if reply.met else 4)


def _entry(message: InboxMessage) -> str:
    return f"{_label(message)}\n    {_preview(message)}"


def _label(message: InboxMessage) -> str:
    when = relative(message.at, datetime.now(UTC))
    facts = (f"to {message.to}", when or "unreadable", _progress(message))
    return printable(f"{message.name}  ({', '.join(filter(None, facts))})")


def _progress(message: InboxMessage) -> str:
    attempt, why = f"attempt {message.attempt}", message.last_failure
    match message.state:
        case MessageState.TAKEN:
            return f"taken by {message.taken_by}, {attempt}"
        case MessageState.DONE:
            return f"done by {message.taken_by}"
        case MessageState.SET_ASIDE:
            return f"SET ASIDE after {attempt}: {why}"
        case MessageState.RETRYING if message.retry_at:
            return f"{attempt} failed: {why}; free again at {stamp(message.retry_at)}"
    return f"free again after {attempt}" if message.attempt else ""


def _preview(message: InboxMessage) -> str:
    first_line = (message.unreadable or message.body or "").strip().partition("\n")[0]
    return printable(first_line.rstrip()[:PREVIEW_CHARACTERS])


@verb(team_argument, member_argument, name_argument, of=inbox)
def read(team: str, member: str, name: str, as_json: bool) -> None:
    """Print one message. It stays in the inbox until it is archived."""
    message = CommandClient().inbox_read(team, name, member=member)
    if as_json:
        say_json(message)
    else:
        _say_message(message)


def _say_message(message: InboxMessage) -> None:
    sent = f" at {stamp(message.at)}" if message.at else ""
    say(f"from {message.sender} to {message.to}{sent}: {message.topic}")
    say_text(f"\n{message.body}")


@verb(team_argument, member_argument, name_argument, of=inbox)
def archive(team: str, member: str, name: str, as_json: bool) -> None:
    """Move a message that you have dealt with to the archive."""
    reply = CommandClient().inbox_archive(team, name, member=member)
    answer(as_json, reply, f"archived {reply.name}")


@verb(team_argument, of=inbox)
@click.argument("text")
@click.option(
    "--to",
    required=True,
    metavar="NAME|@ROLE|*",
    help="'*' is every agent heard from in the last 24 hours.",
)
@click.option("--topic", default=NO_TOPIC, help="A few words. A reply keeps the topic.")
@wait_option("Wait for the role to finish it, and print its reply. Exits 4 if the time runs out.")
@agent_option
def send(
    team: str, text: str, to: str, topic: str, wait: float, agent: str | None, as_json: bool
) -> None:
    """Send TEXT, or stdin if TEXT is -."""
    sent = CommandClient(agent).inbox_send(team, to, topic, typed_or_stdin(text), wait=wait)
    if not wait:
        warn(sent.warnings)
        answer(as_json, sent, f"sent {sent.name} to {sent.to}")
        return
    if as_json:
        say_json(sent)
    elif sent.reply:
        say_exactly(sent.reply)
    if sent.state is MessageState.SET_ASIDE:
        note(f"{sent.to} failed too often, and set the message aside: {sent.last_failure}")
        finish(TROUBLE)
    if sent.state not in (MessageState.DONE, MessageState.ARCHIVED):
        note(f"no reply yet; the message stays with {sent.to}, and any reply comes to your inbox")
        finish(NoMail.exit_code)
    if sent.reply is None:
        note(f"{sent.state} with no reply")


@verb(team_argument, addressed_argument, agent_option, token_option, of=inbox)
@wait_option("Wait for a message, for this long or for ever.")
def take(agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Take the oldest free message to a role that you hold. Exits 4 if there is none."""
    message = CommandClient(agent).inbox_take(**arguments)
    if as_json:
        say_json(message)
        return
    say(f"took {message.name} (attempt {message.attempt})")
    _say_message(message)
    if saved := message.checkpoint:
        say_text(f"\ncheckpoint by {saved.agent} at {stamp(saved.at)}:\n\n{saved.text}")


@verb(team_argument, addressed_argument, name_argument, agent_option, token_option, of=inbox)
@click.option("--reply", metavar="TEXT", help="Send this to its sender. - reads stdin.")
def done(agent: str | None, reply: str | None, as_json: bool, **arguments: Any) -> None:
    """Archive a message that you took, and send its reply. Exits 4 if your tenure is over."""
    result = CommandClient(agent).inbox_done(**arguments, reply=reply and typed_or_stdin(reply))
    warn(result.warnings)
    answer(as_json, result, f"done {result.name}" + (", and replied" if result.reply else ""))


@verb(team_argument, addressed_argument, name_argument, agent_option, token_option, of=inbox)
@click.option("--failed", is_flag=True, help="Count the attempt, and delay the next one.")
@click.option("-m", "--reason", default="", help="With --failed: what went wrong.")
def return_(agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Give back a message that you took. It keeps its place."""
    result = CommandClient(agent).inbox_return(**arguments)
    line = f"returned {result.name}"
    if result.retry_at:
        line += f"; it is free again at {stamp(result.retry_at)}"
    if result.state is MessageState.SET_ASIDE:
        line = f"set {result.name} aside after {result.failures} failed attempt(s)"
    answer(as_json, result, line)


@verb(team_argument, addressed_argument, of=inbox)
@click.argument("names", nargs=-1)
def retry(team: str, role: str, names: tuple[str, ...], as_json: bool) -> None:
    """Bring back the named messages that were set aside, or with no names all of them."""
    client = CommandClient()
    mail = [] if names else client.inbox(team, role_address(role))
    if not (names or mail):
        client.require_role(team, role)
    aside = [each.name for each in mail if each.state is MessageState.SET_ASIDE]
    results = [client.inbox_retry(team, role, name) for name in names or aside]
    lines = [f"{each.name} is {each.state}" for each in results]
    answer(as_json, results, *lines or [f"no message to {role} is set aside"])
