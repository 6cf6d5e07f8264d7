"""Sinks' secrets. They are kept apart from the records, which every function may read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from watchbill.fold.errors import Unreachable
from watchbill.private_file import write_private

RETRY_SECONDS = 3


class Vault(Protocol):
    """A name is one that `sink_name` allows. Any call may raise `Unreachable`."""

    def get(self, name: str) -> str | None: ...

    def put(self, name: str, secret: str) -> None: ...

    def delete(self, name: str) -> None:
        """Deleting a secret that is not there succeeds."""


class FileVault:
    """Keeps each secret in a file that only its owner can read."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "sinks"

    def get(self, name: str) -> str | None:
        with self._file(name) as path:
            try:
                return path.read_text("utf-8", "replace")
            except FileNotFoundError:
                return None

    def put(self, name: str, secret: str) -> None:
        with self._file(name) as path:
            write_private(path, secret, durable=True)

    def delete(self, name: str) -> None:
        with self._file(name) as path:
            path.unlink(missing_ok=True)

    @contextmanager
    def _file(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / f"{name}.json"
        except OSError as error:
            raise Unreachable(f"cannot use the secret of sink {name}: {error.strerror}") from None


class SsmVault:
    """Keeps each secret in a SecureString parameter, under the path that sweepers may read.

    boto3 is imported on use: it takes longer to load than a whole local command takes to run.
    """

    def __init__(self, table: str) -> None:
        self.path = f"/watchbill/{table}/sinks/"

    @property
    def client(self) -> Any:
        from watchbill.store.aws import shared_client

        return shared_client("ssm")

    def get(self, name: str) -> str | None:
        reply = self._call("get_parameter", name, WithDecryption=True)
        return str(reply["Parameter"]["Value"]) if reply else None

    def put(self, name: str, secret: str) -> None:
        self._call("put_parameter", name, Value=secret, Type="SecureString", Overwrite=True)

    def delete(self, name: str) -> None:
        self._call("delete_parameter", name)

    def _call(self, operation: str, name: str, **parameters: Any) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError

        from watchbill.store.aws import with_retries

        call = getattr(self.client, operation)
        try:
            return with_retries(RETRY_SECONDS, call, Name=self.path + name, **parameters)
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
        except BotoCoreError as error:
            code = type(error).__name__
        if code == "ParameterNotFound":
            return None
        # The message has only the code, because a validation error quotes the secret.
        raise Unreachable(f"SSM {operation} failed for the secret of sink {name}: {code}")
