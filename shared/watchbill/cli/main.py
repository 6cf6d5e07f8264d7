"""The list of verbs, and the one place where a failure becomes a message and an exit code."""

import gc
import io
import sys
from collections.abc import Sequence
from itertools import takewhile

import click

from watchbill.cli.options import LazyGroup, Verb
from watchbill.cli.terminal.output import note, printable, problem, say_json, warn
from watchbill.fold.errors import BadInput, WatchbillError

roles = LazyGroup(
    "roles",
    {
        "define": "roles.manage:define",
        "claim": "roles.leases:claim",
        "release": "roles.leases:release",
        "handoff": "roles.leases:handoff",
        "verify": "roles.leases:verify",
        "wait": "roles.leases:wait",
        "status": "roles.status:status",
        "list": "roles.status:list_",
        "history": "roles.status:history",
        "park": "roles.manage:park",
        "unpark": "roles.manage:unpark",
        "evict": "roles.manage:evict",
        "repair": "roles.manage:repair",
        "delete": "roles.manage:delete",
        "apply": "roles.apply:apply",
    },
    help="Define, claim and read roles.",
)

watchbill = LazyGroup(
    "watchbill",
    {
        "roles": "main:roles",
        "teams": "teams:teams",
        "hold": "agents.hold:hold",
        "work": "agents.hold:work",
        "run": "agents.hold:run",
        "plugin": "agents.plugin:plugin",
        "presence": "agents.presence:presence",
        "agents": "agents.presence:agents",
        "inbox": "agents.inbox:inbox",
        "checkpoint": "agents.checkpoint:checkpoint",
        "ask": "agents.questions:ask",
        "answer": "agents.questions:answer",
        "questions": "agents.questions:questions",
        "alerts": "alerts.incidents:alerts",
        "escalate": "alerts.escalate:escalate",
        "check": "alerts.check:check",
        "doctor": "alerts.doctor:doctor",
        "board": "board:board",
        "report": "roles.report:report",
        "badge": "roles.urls:badge",
        "ping-url": "roles.urls:ping_url",
        "file": "files:file",
        "import": "transfer:import_",
        "export": "transfer:export",
        "backup": "backup:backup",
        "restore": "backup:restore",
        "prune": "teams:prune",
        "lint": "roles.lint:lint",
        "tasks": "agents.tasks:tasks",
        "audit": "teams:audit",
        "keys": "keys:keys",
        "sinks": "alerts.sinks:sinks",
        "serve": "serve:serve",
        "mcp": "agents.mcp:mcp",
        "completion": "main:completion",
    },
    help="Who holds each role, who is alive, and an alert when a role goes unattended.\n\n"
    "It calls the service at $WATCHBILL_URL with $WATCHBILL_KEY, or opens the DynamoDB table "
    "$WATCHBILL_TABLE, or by default SQLite under $WATCHBILL_HOME.\n\n"
    "Start with `watchbill roles define --help`. Each verb's help has an example.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(package_name="watchbill")(watchbill)


@click.command(cls=Verb)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print shell completion. Load it with: eval "$(watchbill completion bash)"."""
    from click.shell_completion import get_completion_class

    if script := get_completion_class(shell):
        click.echo(script(ctx.find_root().command, {}, "watchbill", "_WATCHBILL_COMPLETE").source())


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        # Imports make little garbage, so collection waits until `LazyGroup` has loaded the verb.
        gc.disable()
    as_json = "--json" in takewhile(lambda argument: argument != "--", arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not fail a command that has succeeded.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if as_json and arguments[0] == "--json":
            raise BadInput("--json goes after the verb, as in `watchbill roles list TEAM --json`")
        return int(watchbill.main(arguments, "watchbill", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f" See `{context.command_path} --help`." if context else ""
        return _fail(
            BadInput(printable(error.format_message().replace("\n\t", " ")) + hint), as_json
        )
    except WatchbillError as error:
        return _fail(error, as_json)
    except OSError as error:
        note(f"failed: {error}")
        # Python would try again, on the way out, to print what could not be printed.
        sys.stdout = io.StringIO()
        return 1
    except click.Abort:
        return 130


def _fail(error: WatchbillError, as_json: bool) -> int:
    warn(error.facts.get("warnings") or ())
    note(error.for_command())
    if as_json:
        # Over HTTP `status` must be the number, but here a refused claim gives the role's.
        status = error.facts.get("role_status", error.http_status)
        say_json(problem(error) | {"status": status})
    return error.exit_code
