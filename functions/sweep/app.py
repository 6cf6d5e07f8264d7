"""The vacancy sweep, on its schedule and on request."""

import gc

from watchbill.api.aws_lambda import handler_for

handler = handler_for("sweep")

# This is Python's usual threshold. A send that fails leaves its TLS buffers to the collector.
gc.set_threshold(2_000)
