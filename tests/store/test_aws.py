"""Clients read botocore's models through msgspec, and must be the clients that boto3 would make."""

import json

import pytest
from botocore.loaders import Loader

from watchbill.fold.errors import Unreachable
from watchbill.store.aws import aws_client


def test_a_model_on_aws_data_path_comes_before_botocores_own(tmp_path, monkeypatch):
    model = Loader().load_service_model("sns", "service-2")
    model["operations"] = {"Publish": model["operations"]["Publish"]}
    folder = tmp_path / "sns" / model["metadata"]["apiVersion"]
    folder.mkdir(parents=True)
    (folder / "service-2.json").write_text(json.dumps(model))
    monkeypatch.setenv("AWS_DATA_PATH", str(tmp_path))
    assert aws_client("sns").meta.service_model.operation_names == ["Publish"]


def test_a_damaged_model_is_reported_as_unreachable(tmp_path, monkeypatch):
    (tmp_path / "endpoints.json").write_text("{")
    monkeypatch.setenv("AWS_DATA_PATH", str(tmp_path))
    with pytest.raises(Unreachable, match="cannot reach AWS"):
        aws_client("dynamodb")
