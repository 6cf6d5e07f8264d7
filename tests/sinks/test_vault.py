import os
import stat

import pytest
from botocore.stub import Stubber
from moto import mock_aws

from watchbill.fold.errors import Unreachable
from watchbill.store.vault import FileVault, SsmVault


@pytest.fixture
def ssm(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with mock_aws():
        yield SsmVault("roles-table")


@pytest.fixture
def files(tmp_path):
    return FileVault(tmp_path / "new home")


@pytest.mark.parametrize("kind", ["files", "ssm"])
def test_a_secret_is_kept_replaced_and_deleted(request, kind):
    vault = request.getfixturevalue(kind)
    assert vault.get("ops") is None
    vault.put("ops", "first")
    vault.put("ops", "sécond")
    vault.put("ops.2", "other")
    assert vault.get("ops") == "sécond"
    vault.delete("ops")
    vault.delete("ops")
    assert (vault.get("ops"), vault.get("ops.2")) == (None, "other")


def test_only_the_owner_can_read_a_file_whatever_the_umask(files):
    before = os.umask(0)
    try:
        files.put("ops", "secret")
    finally:
        os.umask(before)
    (file,) = files.folder.iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (files.folder, file)] == [0o700, 0o600]


def test_a_file_that_cannot_be_read_is_not_taken_for_a_missing_one(files):
    (files.folder / "ops.json").mkdir(parents=True)
    with pytest.raises(Unreachable):
        files.get("ops")


def test_a_parameter_is_encrypted_and_where_the_policy_expects_it(ssm):
    ssm.put("ops", "secret")
    found = ssm.client.get_parameter(Name="/watchbill/roles-table/sinks/ops")["Parameter"]
    assert found["Type"] == "SecureString"


def test_ssm_is_tried_again_when_it_throttles_and_its_message_is_not_repeated():
    vault = SsmVault("roles-table")
    with Stubber(vault.client) as stub:
        stub.add_client_error("put_parameter", "ThrottlingException")
        stub.add_client_error("put_parameter", "ValidationException", "Value 'hunter2' is bad")
        with pytest.raises(Unreachable, match="ValidationException") as raised:
            vault.put("ops", "hunter2")
    assert "hunter2" not in str(raised.value)


def test_a_secret_and_its_name_are_on_the_disk_before_put_returns(files, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    files.put("hook", "secret")
    paths = (files.folder / "hook.json", files.folder, *files.folder.parents[:2])
    assert flushed == [path.stat().st_ino for path in paths]
