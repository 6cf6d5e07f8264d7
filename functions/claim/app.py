"""Claims, handoffs and the end of supervised work."""

from watchbill.api.aws_lambda import handler_for

handler = handler_for("claim")
