"""Finds the code in a page, and reads its `watchbill` commands with the real command line."""

import re
import shlex
import textwrap
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

import click
import yaml

from watchbill.cli.main import watchbill

ROOT = Path(__file__).parents[2]
MANUAL = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
FENCE_OR_SPAN = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$|`([^`]+)`", re.MULTILINE | re.DOTALL)
# An inline span that starts with one of these and goes on is a shell example.
PROGRAMS = r"(\S*/)?(make|pipx?|uv|python|pytest|sam|git|gh|curl|eval|export [A-Z]\S*|claude mcp)"
# A person types this to a model, and not to a shell.
PROMPT = "watchbill claim"
NOT_CODE = {"text", "markdown", "json", "toml", "mermaid"}


class Example(NamedTuple):
    language: str
    text: str


def blocks(page, language):
    found = FENCE_OR_SPAN.finditer(page.read_text())
    return [textwrap.dedent(each[3]) for each in found if each[2] == language]


def spans(page):
    found = FENCE_OR_SPAN.finditer(page.read_text())
    return [" ".join(each[4].split()) for each in found if each[4] and each[4] != PROMPT]


def examples(page):
    """The page's shell and Python examples, in order, whether fenced or inline."""
    for found in FENCE_OR_SPAN.finditer(page.read_text()):
        if found[4]:
            if (span := " ".join(found[4].split())) != PROMPT and is_whole_command(span):
                yield Example("sh", span)
        elif found[2] == "python":
            yield Example("python", textwrap.dedent(found[3]))
        elif found[2] not in NOT_CODE:
            for script in SHELL_IN[found[2]](textwrap.dedent(found[3])):
                yield Example("sh", script)


def starting_with(starts):
    """Each distinct example of the manual that starts in one of these ways."""
    texts = (each.text for page in MANUAL for each in examples(page))
    return sorted({text for text in texts if text.startswith(starts)})


def filled_in(script, instead):
    for words, replacement in instead.items():
        assert words in script, f"no example has {words}"
        script = script.replace(words, replacement)
    return script


def as_cron_runs(line):
    return f"env -i HOME=~ PATH=/usr/bin:/bin sh -c {shlex.quote(line.split(maxsplit=5)[5])}"


SHELL_IN = {
    "sh": lambda text: [text],
    "console": lambda text: re.findall(r"(?m)^\$ (.+)", text),
    "crontab": lambda text: [as_cron_runs(line) for line in text.splitlines()],
    "ini": lambda text: re.findall(r"(?m)^ExecStart=(.+)", text),
    "yaml": lambda text: [step["run"] for step in yaml.safe_load(text) if "run" in step],
}


def is_whole_command(span):
    """A span such as `watchbill hold` or `watchbill board TEAM` only names a command."""
    if not span.startswith("watchbill "):
        return bool(re.match(rf"{PROGRAMS} ", span))
    if span == "watchbill --help":
        return True
    if re.search(r"\b(TEAM|ROLE|VERB|CMD)\b|…", span):
        return False
    try:
        parse(shlex.split(span)[1:])
    except (click.MissingParameter, click.exceptions.NoArgsIsHelpError):
        return False
    except (click.ClickException, click.exceptions.Exit):
        pass
    return True


def commands(script):
    """The words of each simple command in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for is_operator, words in groupby(
            lexer, lambda word: bool(re.fullmatch(r"[;&|()<>]+", word))
        ):
            if not is_operator:
                yield list(words)


def verb_of(words):
    """The command that the leading words name, and the words that are left."""
    command = watchbill
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if not (command := command.get_command(None, words[0])):
            raise click.UsageError(f"there is no verb {words[0]}")
        words = words[1:]
    return command, words


def parse(words):
    """Reads the arguments of `watchbill` as it would, and runs nothing."""
    command, arguments = verb_of(words)
    with command.make_context(command.name, arguments) as context:
        return context.params


def check_mention(words):
    """The verb and options must exist, though arguments may be left out."""
    command, rest = verb_of(words)
    known = {"--help", *(name for each in command.params for name in each.opts)}
    for word in takewhile(lambda word: word != "--", rest):
        if (option := re.match(r"\[?(--?[a-z][\w-]*)", word)) and option[1] not in known:
            raise click.NoSuchOption(option[1])
