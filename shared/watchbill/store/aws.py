"""AWS clients that fail fast, and retries that keep to a deadline."""

import os
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    HTTPClientError,
    ReadTimeoutError,
)
from botocore.exceptions import ConnectionError as CannotConnect

from watchbill.fold.errors import Unreachable
from watchbill.store.backoff import Backoff

CONNECTIONS = 32
CONNECT_SECONDS, READ_SECONDS = 2, 3
# SNS cannot tell a repeat from a new message, so a slow answer is worth more of a wait. A function
# may itself be waiting for a sink.
LONGER_READ_SECONDS = {"sns": 5, "lambda": 25}
CONDITION_FAILED = {"ConditionalCheckFailed", "ConditionalCheckFailedException"}
_TRANSIENT = {
    "ProvisionedThroughputExceededException",
    "ReplicatedWriteConflictException",
    "RequestLimitExceeded",
    "ThrottlingException",
    "TooManyUpdates",
    "TransactionConflictException",
    "TransactionInProgressException",
    # DynamoDB gives these as the reasons for a cancelled transaction.
    "ProvisionedThroughputExceeded",
    "ThrottlingError",
    "TransactionConflict",
}

# A boto3 session is not thread-safe, though the clients that it makes are.
_MAKING = threading.RLock()


def aws_client(service: str, *, region: str | None = None) -> Any:
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=LONGER_READ_SECONDS.get(service, READ_SECONDS),
        retries={"total_max_attempts": 1},
        max_pool_connections=CONNECTIONS,
    )
    try:
        with _MAKING:
            return _session(_settings()).client(service, region_name=region, config=config)
    except (BotoCoreError, ValueError) as error:
        raise Unreachable(f"cannot reach AWS: {error}") from error


def shared_client(service: str, *, region: str | None = None) -> Any:
    """One client for all threads, since each has its own connections and TLS context."""
    with _MAKING:
        return _client(service, region, _settings())


def _settings() -> frozenset[tuple[str, str]]:
    """boto3 reads these by itself. They key the caches, so that a change of account is seen."""
    return frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))


@lru_cache(maxsize=1)
def _session(_key: object) -> Any:
    # The AWS CLI and SAM read AWS_REGION, and boto3 does not.
    return boto3.Session(region_name=os.environ.get("AWS_REGION") or None)


@lru_cache(maxsize=32)
def _client(service: str, region: str | None, _key: object) -> Any:
    return aws_client(service, region=region)


def with_retries(seconds: float, call: Callable[..., Any], **parameters: Any) -> Any:
    """boto3's own retries are off: they skip conflicts and cancelled transactions."""
    backoff = Backoff(seconds)
    while True:
        try:
            return call(**parameters)
        except (CannotConnect, HTTPClientError, ClientError) as error:
            pause = backoff.pause(isinstance(error, ConnectTimeoutError | ReadTimeoutError))
            if pause is None or (isinstance(error, ClientError) and not _may_pass(error)):
                raise
        time.sleep(pause)


def _may_pass(error: ClientError) -> bool:
    codes = error_codes(error)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return not codes & CONDITION_FAILED and bool(codes & _TRANSIENT or status >= 500)


def error_codes(error: ClientError) -> set[str]:
    reasons = error.response.get("CancellationReasons", [])
    return {error.response.get("Error", {}).get("Code", "")} | {r.get("Code", "") for r in reasons}
