"""Code above `store` uses the protocol, and never asks which store it has."""

import ast
import re

import pytest

from tests.support.ministack import ROOT
from watchbill.store.protocol import Store

PACKAGE = ROOT / "shared" / "watchbill"
OPENS_STORES = PACKAGE / "service" / "deployment.py"
CALLERS = [
    path
    for folder in (PACKAGE, ROOT / "functions", ROOT / "infra")
    for path in folder.rglob("*.py")
    if PACKAGE / "store" not in path.parents
]
ONE_KIND_OF_STORE = re.compile(r"store\.(sqlite|dynamodb)|SqliteStore|DynamoStore")
QUESTIONS = {"isinstance", "issubclass", "type", "getattr", "hasattr", "cast"}


def is_store(node):
    return re.fullmatch(r"(.*[._])?store|Store", ast.unparse(node)) is not None


def ways_round_the_protocol(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=ast.Name(id=name), args=[first, *_]) if name in QUESTIONS:
                if is_store(first):
                    yield ast.unparse(node)
            case ast.Attribute(value=value, attr=name) if is_store(value):
                if not hasattr(Store, name):
                    yield ast.unparse(node)


def test_only_the_code_that_opens_a_store_names_its_class():
    naming = [path for path in CALLERS if ONE_KIND_OF_STORE.search(path.read_text())]
    assert naming == [OPENS_STORES]


def test_callers_use_only_what_the_protocol_declares():
    found = {path: list(ways_round_the_protocol(path.read_text())) for path in CALLERS}
    assert {path: ways for path, ways in found.items() if ways} == {}


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(ctx.store, RoleFilter)",
        "getattr(self._store, 'close', None)",
        "cast(Store, namespace)",
        "ctx.store.path",
    ],
)
def test_each_way_round_the_protocol_is_noticed(source):
    assert list(ways_round_the_protocol(source)) == [source]
