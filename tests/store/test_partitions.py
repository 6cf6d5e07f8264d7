"""The table of partitions agrees with the template's policies."""

from fnmatch import fnmatchcase

import pytest
import yaml

from tests.support.ministack import ROOT
from watchbill.operations.base import Function
from watchbill.repository.layout import Partition, row_of

# BaseLoader reads CloudFormation's tags, and every scalar, as text.
RESOURCES = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)["Resources"]
READS = {"dynamodb:GetItem", "dynamodb:Query"}


def grants(function):
    """Each statement's DynamoDB actions, with the patterns of the partitions that it names."""
    for policy in RESOURCES[function.title()]["Properties"]["Policies"]:
        shared = isinstance(policy, str)
        document = RESOURCES[policy]["Properties"]["PolicyDocument"] if shared else policy
        for statement in document["Statement"]:
            condition = statement.get("Condition", {}).get("ForAllValues:StringLike", {})
            actions = {each for each in statement["Action"] if each.startswith("dynamodb:")}
            yield actions, condition.get("dynamodb:LeadingKeys", ["*"])


@pytest.mark.parametrize("function", Function)
def test_a_function_may_write_the_partitions_that_name_it_and_no_others(function):
    patterns = [each for actions, named in grants(function) if actions - READS for each in named]
    allowed = {
        row for row in Partition if any(fnmatchcase(row.of("acme"), each) for each in patterns)
    }
    assert allowed == {row for row in Partition if function in row.writers}


@pytest.mark.parametrize("function", Function)
def test_a_policy_names_only_partitions_that_exist(function):
    named = {each for _, patterns in grants(function) for each in patterns} - {"*", "*#*"}
    assert [each for each in named if not row_of(each) or row_of(each).of("*") != each] == []
