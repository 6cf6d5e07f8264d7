"""The MCP tools, for an agent that has only a URL and a key."""

# The SDK loads here, while the function starts, and not during its first request.
import watchbill.mcp.remote  # noqa: F401
from watchbill.api.aws_lambda import handler_for

handler = handler_for("mcp")
