"""Options and argument types that several verbs share."""

import gc
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import click

from watchbill.fold.errors import BadInput
from watchbill.fold.names import role_name, team_name
from watchbill.fold.times import parse_duration
from watchbill.lazy import load


def typed_role(typed: str) -> str:
    """Mail is addressed to `@ROLE`, so people type that for the role too."""
    return role_name("role", typed.strip().removeprefix("@"))


def typed_or_stdin(text: str) -> str:
    if text != "-":
        return text
    # Most verbs read no document, and its readers are slow to load.
    from watchbill.documents.disk import read_stream

    return read_stream(sys.stdin.buffer, "stdin")


team_argument = click.argument("team", callback=lambda _, __, typed: team_name("team", typed))
role_argument = click.argument("role", callback=lambda _, __, typed: role_name("role", typed))
# A role's own name may begin with `@`, so only the verbs about its mail and work drop one.
addressed_argument = click.argument("role", type=typed_role)
agent_option = click.option("--agent", metavar="ID", help="Who acts. Default: $WATCHBILL_AGENT.")
token_option = click.option(
    "--token", type=int, metavar="N", help="Act only on the tenure that has this fencing token."
)
at_option = click.option(
    "--at", metavar="TIME", help="Show how it will be at this later time, if nobody acts till then."
)


class Verb(click.Command):
    """A command whose summary is never cut short, and whose help ends with examples."""

    def get_short_help_str(self, limit: int = 45) -> str:
        return super().get_short_help_str(sys.maxsize)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        examples = load("cli.examples:EXAMPLES").get(ctx.command_path.partition(" ")[2], ())
        with formatter.section("Examples" if len(examples) > 1 else "Example"):
            # An example is not wrapped, so that it can be pasted.
            for example in examples:
                formatter.write(f"  {ctx.command_path} {example}".rstrip() + "\n")


def verb(
    *parameters: Callable[[click.Command], object], of: click.Group | None = None
) -> Callable[[Callable[..., None]], click.Command]:
    """A command that takes `--json`. Its name is the function's, less any final underscore."""

    def make(function: Callable[..., None]) -> click.Command:
        name = function.__name__.rstrip("_")
        command: click.Command = (of.command if of else click.command)(name, cls=Verb)(function)
        options, command.params = command.params, []
        for add in parameters:
            add(command)
        as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON value.")
        command.params += [*options, as_json]
        return command

    return make


class Duration(click.ParamType[float]):
    """Seconds, typed as `90s`, `15m`, `2h` or `3d`. `advice` ends a refusal."""

    name = "duration"

    def __init__(self, advice: str = "") -> None:
        self._advice = advice

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if isinstance(value, float):
            return value
        try:
            return parse_duration(param.opts[0] if param else self.name, value)
        except BadInput as error:
            raise type(error)(f"{error}{self._advice}") from None


timeout_option = click.option(
    "--timeout", type=Duration(), help="Give up after this long, and exit 4. Default: never."
)


def wait_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The seconds to wait: none without the option, and no limit if it has no value."""
    return click.option(
        "--wait",
        # A bare `--wait` takes the next word for its value, though that may be the text to send.
        type=Duration(", or put a bare --wait after the other words"),
        is_flag=False,
        flag_value=math.inf,
        default=0.0,
        metavar="[DURATION]",
        help=help,
    )


def seen_option(source: str) -> Callable[[Any], Any]:
    help = f"Do nothing, and exit 4, if this has changed: {source}."
    return click.option("--seen", metavar="MARK", help=help)


def park_options(command: click.Command) -> None:
    command.params += [
        click.Option(["--for", "for_"], type=Duration(), help="How long, such as 2h or 3d."),
        click.Option(["--until"], metavar="TIME", help="A date or time in the role's zone."),
    ]


def require_one_end(until: str | None, for_: float | None) -> None:
    if (until is None) == (for_ is None):
        raise BadInput("a park needs one end; give either --for or --until")


class LazyGroup(click.Group):
    """Imports a verb's module only when it runs. `verbs` maps a name to `module:attribute`."""

    def __init__(self, name: str, verbs: Mapping[str, str], **options: Any) -> None:
        super().__init__(name, **options)
        self._verbs = verbs
        # click looks here for near matches to a verb that it does not know.
        self.commands = {each: click.Command(each) for each in verbs}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._verbs)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._verbs:
            return None
        command: click.Command = load(f"cli.{self._verbs[cmd_name]}")
        if not gc.isenabled() and not isinstance(command, LazyGroup):
            # What is loaded by now lasts until exit, so no collection need look at it again.
            gc.freeze()
            gc.enable()
        return command
