"""The OpenAPI description, derived from the operations."""

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any, get_args

import msgspec

from watchbill.fold.roles.config import OPTIONS
from watchbill.operations.base import Function, Operation
from watchbill.operations.catalog import BY_PATH
from watchbill.operations.roles import DefineRequest

Schema = dict[str, Any]

PROBLEMS = {
    "400": "Bad input, or input past a limit. Nothing was written",
    "401": "No key, or one that is unknown, revoked or expired",
    "403": "The key is for another team, scope or agent",
    "404": "No such role, lease, message or file",
    "409": "Not granted, lease lost, already there, or a record that cannot be read",
    "413": "The request or a document in it is too large",
    "503": "The store did not answer. Try again",
}

_COMMENTED_FIELD = re.compile(r"((?:^    # .*\n)+)    (\w+):", re.MULTILINE)


class Problem(msgspec.Struct):
    """RFC 9457. Programs should go by `code`."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    # With `not_granted` or `no_mail`: when to ask again.
    retry_after_seconds: float | None = None
    # With `not_granted`: the caller's place in the queue, from 1.
    position: int | None = None
    # With `not_granted`: the agent that stands in the way.
    holder: str | None = None
    # With `lease_lost`: if true, only the message is lost, and the role is still held.
    still_held: bool = False


def openapi(endpoints: Mapping[Function, str]) -> Schema:
    operations = list(BY_PATH.values())
    types = [Problem, *(t for each in operations for t in (each.request, each.body_type))]
    (problem, *schemas), components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )

    def described(kind: type, reference: Schema) -> Schema:
        schema: Schema = components[reference["$ref"].rpartition("/")[2]]
        for name, words in _descriptions(kind).items():
            if name in schema["properties"]:
                schema["properties"][name]["description"] = words
        return schema

    described(Problem, problem)
    paths = {}
    for operation, request, reply in zip(operations, schemas[::2], schemas[1::2], strict=True):
        fields = described(operation.request, request)
        described(*_row_of(operation, reply))
        paths[operation.path] = {
            "servers": [{"url": endpoints[operation.function]}],
            operation.method.lower(): {
                "operationId": operation.name,
                "summary": operation.summary,
                "description": f"Needs a key of scope `{operation.scope}` or above.",
                "tags": [operation.function],
                **(_query(fields) if operation.method == "GET" else _body(request)),
                "responses": _responses(operation, reply, problem),
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Watchbill", "version": "1"},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _row_of(operation: Operation[Any, Any], reply: Schema) -> tuple[type, Schema]:
    if operation.paged:
        return get_args(operation.reply)[0], reply["items"]
    return operation.reply, reply


def _descriptions(kind: type) -> dict[str, str]:
    """The comment above a field describes it, so that the source and the API cannot disagree."""
    found = {name: key.help for name, key in OPTIONS.items()} if kind is DefineRequest else {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("watchbill."):
            source = inspect.getsource(sys.modules[base.__module__])
            body = source.partition(f"\nclass {base.__name__}(")[2].partition("\n\n\n")[0]
            for comment, name in _COMMENTED_FIELD.findall(body):
                found[name] = " ".join(comment.replace("    # ", "").split())
    return found


def _query(fields: Schema) -> Schema:
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in fields["required"], "schema": schema}
            for name, schema in fields["properties"].items()
        ]
    }


def _body(request: Schema) -> Schema:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": request}}}}


def _responses(operation: Operation[Any, Any], reply: Schema, problem: Schema) -> Schema:
    done: Schema = {"description": "Done", "content": {"application/json": {"schema": reply}}}
    if operation.paged:
        link = {"description": "The next page, if there is one", "schema": {"type": "string"}}
        done["headers"] = {"Link": link}
    content = {"application/problem+json": {"schema": problem}}
    failed = {
        status: {"description": text, "content": content} for status, text in PROBLEMS.items()
    }
    return {"200": done, **failed}
