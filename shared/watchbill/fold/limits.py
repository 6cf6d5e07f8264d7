"""Stated limits. Together they keep every record under DynamoDB's 400 KB item."""

from watchbill.fold.errors import BadInput, PastLimit, TooLarge

NAME_BYTES = 200
PATH_BYTES = 1_024
SESSION_BYTES = 64
LEASE_SUMMARY_BYTES = 1_000
BEAT_SUMMARY_BYTES = 4_000
DOCUMENT_BYTES = 256 * 1024
REQUEST_BYTES = 1024 * 1024
FRONTMATTER_DEPTH = 20
WORKSTREAMS = 100
ROLES_PER_BEAT = 20
FRESH_LEASES = 100
WAITERS = 100
# The length of a hold's lease, unless it asks for another.
HOLD_TTL_SECONDS = 60.0
# A role's messages that are taken, or that wait for another attempt.
MESSAGES_BEGUN = 200
REASON_BYTES = 200
CHECKPOINTS_KEPT = 20
OPEN_QUESTIONS = 5
QUESTION_BYTES = 2_000
OPTIONS = 8
OPTION_BYTES = 100
ANSWER_BYTES = 1_000
# Ten years.
LONGEST_SLA_HOURS = 87_600
CHAIN_NAMES = 5
HOURS_BYTES = 300
SCHEDULE_BYTES = 300
# The end of a failed run's output that is kept.
OUTPUT_BYTES = 4_000
RUNBOOK_BYTES = 500
NOTE_BYTES = 500
LONGEST_ACK_SECONDS = 7 * 24 * 3_600
SINKS_PER_ALERT = 20


def bounded(field: str, text: str, limit: int) -> str:
    """`text`, if it is Unicode of at most `limit` bytes."""
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise BadInput(f"{field} is not valid UTF-8; send it as UTF-8 text") from None
    if size > limit:
        refusal = TooLarge if limit >= DOCUMENT_BYTES else PastLimit
        raise refusal(f"{field} is {size:,} bytes and the limit is {limit:,}; shorten it")
    return text
