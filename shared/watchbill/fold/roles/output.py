"""The end of a failed run's output, as it is kept."""

import re

from watchbill.fold.limits import OUTPUT_BYTES

# Colours and progress bars are dropped, so this much is read to fill what is kept.
READ_BYTES = 16 * OUTPUT_BYTES
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A shell's trace prints the job's own key or ping URL.
_KEY_SECRET = re.compile(r"(?<=wb_[0-9a-f]{12}_)[0-9a-f]{64}")


def kept_output(printed: bytes | str) -> str:
    """Plain lines of at most `OUTPUT_BYTES`. More is cut and not refused, as the news matters."""
    raw = printed.encode(errors="replace") if isinstance(printed, str) else printed
    text = _ESCAPE.sub("", raw[-READ_BYTES:].decode(errors="replace"))
    # A terminal shows only what follows a line's last carriage return.
    lines = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    text = _KEY_SECRET.sub("…", _CONTROL.sub("\ufffd", "\n".join(lines)))
    return text.rstrip().encode()[-OUTPUT_BYTES:].decode(errors="ignore").lstrip("\n")
