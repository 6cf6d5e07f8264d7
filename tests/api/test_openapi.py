"""What `/openapi.json` says of each field."""

from watchbill.api.openapi import openapi
from watchbill.operations.base import Function

SCHEMAS = openapi(dict.fromkeys(Function, "/"))["components"]["schemas"]


def described(schema):
    return {name: each.get("description") for name, each in SCHEMAS[schema]["properties"].items()}


def test_every_option_of_a_claim_a_take_and_a_definition_is_described():
    for schema in ("ClaimRequest", "TakeRequest", "DefineRequest"):
        silent = {name for name, words in described(schema).items() if not words}
        assert silent <= {"team", "role", "agent"}


def test_a_description_is_one_line_of_the_fields_own_words():
    assert described("ClaimRequest")["ttl_seconds"].endswith("the most, is the role's SLA.")
    assert "holder" in described("InboxMessage")["taken_by"]
    assert described("InboxMessage")["body"] is None
