"""Requests and answers as plain data, the form in which the model sees them."""

from datetime import datetime
from typing import NamedTuple
from unittest.mock import ANY

import msgspec

from watchbill.fold.alerts.links import read_token
from watchbill.fold.errors import Unreachable, WatchbillError
from watchbill.operations.base import all_rows
from watchbill.operations.catalog import BY_PATH
from watchbill.service.alerts.incidents import ack_by_link
from watchbill.service.questions import answer_by_link

TEAM = "acme"
TEAM_VERBS = ("teams/park", "teams/unpark")
# A claim that was granted says so, even if it then could not read the checkpoint.
NO_BRIEFING = "no briefing"
UNKNOWN = {"error": "unreachable"}


class Request(NamedTuple):
    verb: str
    fields: dict

    def __str__(self):
        return " ".join([self.verb, *(f"{name}={value}" for name, value in self.fields.items())])

    @property
    def roles(self):
        if self.verb == "inbox/archive" or self.fields.get("topic") == "job":
            return [(self.fields.get("member") or self.fields["to"]).removeprefix("@")]
        return self.fields.get("roles") or [self.fields[k] for k in ("role",) if k in self.fields]

    @property
    def rule(self):
        """What it does to each role that it names."""
        return "renew" if self.verb == "beat" else self.verb


class LeaseSeen(NamedTuple):
    agent: str
    fresh: bool
    token: int | None
    summary: str
    offered: bool


def ask(backend, request):
    """The reply's fields, all the rows of a list, or the code of the refusal."""
    if request.verb in ("link", "answer by link"):
        return _follow_link(backend.context, request)
    operation = BY_PATH[f"/v1/{request.verb}"]
    fields = {"team": TEAM} | request.fields
    fields.pop("waited", None)
    if "request_id" not in operation.request.__struct_fields__:
        fields.pop("request_id", None)
    asked = msgspec.convert(fields, operation.request)
    try:
        if operation.paged and request.verb not in TEAM_VERBS:
            return {"rows": _plain(list(all_rows(backend, operation, asked)))}
        answer = _plain(backend.call(operation, asked))
    except Unreachable:
        return UNKNOWN
    except WatchbillError as error:
        why = error.note and error.note.kind
        facts = {name: error.facts.get(name) for name in ("position", "retry_after_seconds")}
        return facts | {
            "error": error.code,
            "why": why,
            "ending": _cause(error.facts.get("ending")),
        }
    if "ending" in answer:
        answer["ending"] = _cause(answer["ending"])
    if answer.get("leases") is not None:
        leases, stopping, last = answer["leases"], answer["stopping"], answer["last_ending"]
        answer |= {
            "leases": sorted(LeaseSeen(*map(each.get, LeaseSeen._fields)) for each in leases),
            "fresh_until": max(
                (each["expires_at"] for each in leases if each["fresh"]), default=None
            ),
            "waiting": [each["agent"] for each in answer["waiting"]],
            "stopping": sorted((each["agent"], each["cause"]) for each in stopping),
            "running_on": set(answer["running_on"]),
            "stopping_until": max((each["until"] for each in stopping), default=None),
            "last_ending": last and (last["agent"], last.get("cause"), last.get("exit_code")),
            **_mail(answer),
        }
    elif request.verb in ("claim", "inbox/take"):
        saved, unread = answer["checkpoint"], NO_BRIEFING in str(answer.get("warnings"))
        answer["checkpoint"] = ANY if unread else saved and saved["text"]
    elif request.verb == "inbox/done":
        answer["replied"] = bool(answer["reply"])
    return answer


def _mail(status):
    mail, saved = status["mail"], status["checkpoint"]
    said = ((each["agent"], each["activity"]) for each in status["leases"] if each["activity"])
    return {
        "mail_taken": sorted((each["name"], each["agent"]) for each in mail["taken"]),
        "mail_attempts": sorted((each["name"], each["attempt"]) for each in mail["taken"]),
        "mail_aside": mail["set_aside"],
        "mail_waiting": mail["waiting"],
        "mail_oldest_at": mail["oldest_at"],
        "last_checkpoint": saved and (saved["number"], saved["agent"]),
        "activities": sorted((agent, each["state"], each["since"]) for agent, each in said),
        "unserved": any(each["kind"] == "unserved" for each in status["troubles"]),
        "open_questions": sorted((each["id"], each["agent"]) for each in status["questions"]),
        "answers": [(e["id"], e["closed_by"], e["answer"]) for e in status["closed_questions"]],
    }


def _follow_link(context, request):
    token, name, text = map(request.fields.get, ("token", "agent", "text"))
    try:
        if request.verb == "link":
            return _plain(ack_by_link(context, token))
        return _plain(answer_by_link(context, read_token(token), name, text))
    except WatchbillError as error:
        return UNKNOWN if isinstance(error, Unreachable) else {"error": error.code}


def about(role, request, answer):
    """The part of an answer that concerns one role. Only a beat speaks of several."""
    if request.verb != "beat" or "error" in answer:
        return answer
    for part, verdict in (("renewed", None), ("lost", {"error": "lease_lost"})):
        for each in answer[part]:
            if each["role"] == role:
                return verdict or each
    return UNKNOWN


def differences(expected, answer):
    """By field, what the model wants and what the service said."""
    if expected.items() <= answer.items() and expected.get("error") == answer.get("error"):
        return {}
    return {
        name: {"model": expected.get(name), "service": answer.get(name)}
        for name in ("error", *expected)
        if expected.get(name) != answer.get(name)
    }


def tokens_in(answer):
    found = [answer.get("token"), *(lease[2] for lease in answer.get("leases") or ())]
    return [token for token in found if token]


def _cause(ending):
    return ending and ending.get("cause")


def _plain(reply):
    return msgspec.to_builtins(reply, builtin_types=(datetime,))
