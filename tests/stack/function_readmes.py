"""Write each functions/NAME/README.md from the catalog of operations. `make format` runs this."""

from pathlib import Path

from watchbill.operations.base import Function
from watchbill.operations.catalog import BY_PATH

FUNCTIONS = Path(__file__).resolve().parents[2] / "functions"
PACKAGE = "../../shared/watchbill"
ALSO = {
    Function.STATUS: "\nIt also serves the board, the OpenAPI description and the other URLs.\n",
    Function.SWEEP: "\nThe stack's schedule also invokes it every minute, to sweep all teams.\n",
}


def row(operation):
    module, _, name = operation.handler.partition(":")
    handler = f"[`{name}`]({PACKAGE}/{module.replace('.', '/')}.py)"
    return f"| `{operation.method} {operation.path}` | {operation.summary} | {handler} |\n"


def readme(function):
    if function is Function.MCP:
        return (
            "# The mcp function\n\n"
            f"It serves `POST /mcp`, whose [tools]({PACKAGE}/mcp/tools.py) run the other "
            "functions'\noperations in this one. See [MCP](../../docs/mcp.md).\n"
        )
    return (
        f"# The {function} function\n\n"
        f"`make format` writes this page from [the catalog]({PACKAGE}/operations/catalog.py).\n\n"
        "| Operation | Purpose | Handler |\n|---|---|---|\n"
        + "".join(row(each) for each in BY_PATH.values() if each.function is function)
        + ALSO.get(function, "")
    )


if __name__ == "__main__":
    for function in Function:
        (FUNCTIONS / function / "README.md").write_text(readme(function))
