"""With `--policies`, a test fails if an operation uses the store as its function on AWS may not.

The template's policies come from one tour. This finds the branches that the tour has left out.
"""

import inspect
import threading
from fnmatch import fnmatchcase
from functools import cache, wraps

import pytest
import yaml

from tests.support.ministack import ROOT
from watchbill.repository.layout import KEYS
from watchbill.service.dispatch import Service
from watchbill.store.protocol import Delete, Put
from watchbill.store.sqlite import SqliteStore

WRITES = {Put: "PutItem", Delete: "DeleteItem"}
# The actions and partitions that each of a store's calls would need on DynamoDB.
NEEDS = {
    "get": lambda key: [("GetItem", key.partition)],
    "page": lambda partition: [("Query", partition)],
    "merge": lambda key: [("UpdateItem", key.partition)],
    "commit": lambda writes: [
        (WRITES.get(type(each), "UpdateItem"), each.key.partition) for each in writes
    ],
}
WRAPPERS = ("tests.support.stores", "tests.support.faults", __name__)


def pytest_addoption(parser):
    parser.addoption("--policies", action="store_true", help=__doc__.partition("\n")[0])


@cache
def statements(function):
    # BaseLoader reads CloudFormation's tags, and every scalar, as text.
    resources = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)["Resources"]
    documents = [
        resources[each]["Properties"]["PolicyDocument"] if isinstance(each, str) else each
        for each in resources[function.title()]["Properties"]["Policies"]
    ]
    return [each for document in documents for each in document["Statement"] if "Condition" in each]


@cache
def allowed(function, action, partition):
    return any(
        f"dynamodb:{action}" in statement["Action"]
        and all(
            any(fnmatchcase(partition, pattern) for pattern in keys["dynamodb:LeadingKeys"])
            for keys in statement["Condition"].values()
        )
        for statement in statements(function)
    )


def made_by_the_operation():
    """A test's hook may use the store in the middle of an operation."""
    frame = inspect.currentframe()
    while (module := frame.f_globals["__name__"]) != Service.__module__:
        if module.startswith("tests.") and module not in WRAPPERS:
            return False
        frame = frame.f_back
    return True


@pytest.fixture(autouse=True)
def within_policies(request):
    if not request.config.getoption("policies"):
        yield
        return
    running, denied = threading.local(), set()

    def within(operation, method, /, *arguments, **options):
        before, running.operation = getattr(running, "operation", None), operation
        try:
            return method(*arguments, **options)
        finally:
            running.operation = before

    def checked(method, needs):
        @wraps(method)
        def call(store, first, /, *rest, **options):
            operation = getattr(running, "operation", None)
            for action, partition in needs(first) if operation else ():
                # Only an operator, who has credentials of their own, goes on to revoke keys.
                fine = partition == KEYS or allowed(operation.function, action, partition)
                if not fine and made_by_the_operation():
                    denied.add(f"{operation.path} needs {action} on {partition}")
            # What one call of SQLite's makes of another has no like on DynamoDB.
            return within(None, method, store, first, *rest, **options)

        return call

    def operate(service, operation, asked, call=Service.call):
        return within(operation, call, service, operation, asked)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Service, "call", operate)
        for name, needs in NEEDS.items():
            patch.setattr(SqliteStore, name, checked(getattr(SqliteStore, name), needs))
        yield
    assert not denied, "add a step to tests/stack/tour.py, and run `make format`"
