"""A fresh store of each kind, and a wrapper that watches and breaks one."""

import os

import pytest

from watchbill.repository.layout import Owner, Partition
from watchbill.store.dynamodb import (
    DynamoStore,
)
from watchbill.store.sqlite import SqliteStore


def new_table():
    """On whichever endpoint the environment names."""
    assert os.environ.get("AWS_EC2_METADATA_DISABLED") == "true", "call isolate() first"
    store = DynamoStore(f"watchbill-{os.urandom(6).hex()}")
    store.client.create_table(TableName=store.table, **TABLE_SCHEMA)
    return store


@pytest.fixture
def sqlite_store(tmp_path):
    store = SqliteStore(tmp_path / "home" / "watchbill.db")
    yield store
    store.close()


@pytest.fixture
def moto_store(monkeypatch):
    """For one thread only: moto loses concurrent updates."""
    from moto import mock_aws

    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with mock_aws():
        store = new_table()
        store.concurrency = 1
        yield store


@pytest.fixture
def ministack_store(ministack, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", ministack)
    return new_table()


@pytest.fixture(params=["sqlite", "ministack"])
def racing_store(request):
    """Each store that is safe to race on."""
    return request.getfixturevalue(f"{request.param}_store")


class Watched:
    """Lists each call in `calls`. A hook gets the call's name and arguments, and may raise."""

    def __init__(self, store):
        self.inner, self.calls = store, []
        self.before = self.after = lambda name, arguments: None

    def __getattr__(self, name):
        value = getattr(self.inner, name)
        if name not in ("get", "page", "page_due", "due", "commit", "merge"):
            return value

        def call(*arguments, **options):
            self.calls.append(name)
            self.before(name, arguments)
            result = value(*arguments, **options)
            self.after(name, arguments)
            return result

        return call

    def unfiltered(self):
        return self


# The partitions of one team, apart from its audit log.
TEAM_RECORDS = [row for row in Partition if row.owner is not Owner.SERVICE and row != "audit"]

TABLE_SCHEMA = {
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [
        {"AttributeName": name, "AttributeType": kind}
        for name, kind in (("pk", "S"), ("sk", "S"), ("queue", "S"), ("due", "N"))
    ],
    "KeySchema": [
        {"AttributeName": "pk", "KeyType": "HASH"},
        {"AttributeName": "sk", "KeyType": "RANGE"},
    ],
    "GlobalSecondaryIndexes": [
        {
            "IndexName": "due",
            "KeySchema": [
                {"AttributeName": "queue", "KeyType": "HASH"},
                {"AttributeName": "due", "KeyType": "RANGE"},
            ],
            "Projection": {"ProjectionType": "KEYS_ONLY"},
        }
    ],
}
