"""Every way an operation can fail, with the code, HTTP status and exit code that users see."""

from typing import Any, ClassVar

from watchbill.fold.notes import Note


class WatchbillError(Exception):
    """`facts` join the message in the problem document."""

    code: ClassVar[str] = "failed"
    http_status: ClassVar[int] = 500
    exit_code: ClassVar[int] = 1

    def __init__(self, reason: str | Note, /, note: Note | None = None, **facts: Any) -> None:
        """`note` goes beside a reason that the service has put into words already."""
        super().__init__(reason.text() if isinstance(reason, Note) else reason)
        self.note = reason if isinstance(reason, Note) else note
        self.facts = facts

    def for_command(self) -> str:
        return self.note.text(command=True) if self.note and self.note.remark else str(self)

    def problem(self) -> dict[str, Any]:
        """The RFC 9457 document, which `--json` prints too."""
        return {
            "type": f"urn:watchbill:{self.code}",
            "title": self.code.replace("_", " "),
            "status": self.http_status,
            "code": self.code,
            "detail": str(self),
            **({"note": self.note} if self.note else {}),
            **self.facts,
        }


class BadInput(WatchbillError):
    code, http_status, exit_code = "bad_input", 400, 2


class PastLimit(BadInput):
    code = "past_limit"


class TooLarge(PastLimit):
    code, http_status = "too_large", 413


class KeyRefused(WatchbillError):
    code, http_status = "key_refused", 401


class Forbidden(WatchbillError):
    code, http_status = "forbidden", 403


class NotFound(WatchbillError):
    code, http_status = "not_found", 404


class WrongMethod(WatchbillError):
    code, http_status = "wrong_method", 405


class AlreadyExists(WatchbillError):
    code, http_status = "already_exists", 409


class Changed(WatchbillError):
    """The state that the action was chosen on is no longer the present one."""

    code, http_status, exit_code = "changed", 409, 4


class NotGranted(WatchbillError):
    """Someone else holds the role."""

    code, http_status, exit_code = "not_granted", 409, 4


class LeaseLost(WatchbillError):
    """The caller's tenure is over."""

    code, http_status, exit_code = "lease_lost", 409, 4


class NoMail(WatchbillError):
    """The role has no message that is free to take."""

    code, http_status, exit_code = "no_mail", 409, 4


class NoAnswer(WatchbillError):
    """Nobody has answered the question: the wait ran out, or it was withdrawn."""

    code, http_status, exit_code = "no_answer", 409, 4


class Unreachable(WatchbillError):
    """The service or its store did not answer. A write may or may not have been stored."""

    code, http_status = "unreachable", 503


class ClockSkew(WatchbillError):
    code, http_status = "clock_skew", 503


class Unreadable(WatchbillError):
    """A stored record is damaged. Trying again will not help."""

    code, http_status = "unreadable", 409


class NewerFormat(Unreadable):
    """A later release wrote the record, so this one leaves it alone."""

    code = "newer_format"


def error_class(code: object) -> type[WatchbillError]:
    """The class behind a problem document's `code`."""
    classes = [WatchbillError]
    for candidate in classes:
        if candidate.code == code:
            return candidate
        classes.extend(candidate.__subclasses__())
    return WatchbillError
