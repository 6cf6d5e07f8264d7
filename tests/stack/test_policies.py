"""Each function's policy allows all that it does, no action beyond that, and no key or sink."""

import contextlib
import copy
import json
from fnmatch import fnmatchcase

import pytest
from botocore.exceptions import ClientError

from tests.stack.tour import TEAM, Stopped, Tour
from watchbill.operations.base import Function
from watchbill.operations.catalog import BY_PATH
from watchbill.repository import layout

READS = {"dynamodb:GetItem", "dynamodb:Query"}
ANYONE = json.dumps(
    {"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]}
)


@pytest.fixture
def tour(stack, stack_webhook):
    with stack.http(stack.key(TEAM)) as http:
        yield Tour(stack, http, stack.key(TEAM))


class Policy:
    """A function's own policy, or for the sweep the one that it shares with GitHub's role."""

    def __init__(self, stack, function):
        self.iam = stack.aws("iam")
        self.shared = stack.outputs["SweeperPolicy"] if function is Function.SWEEP else None
        if self.shared:
            version = self.iam.get_policy(PolicyArn=self.shared)["Policy"]["DefaultVersionId"]
            self.names = {"PolicyArn": self.shared, "VersionId": version}
            self.document = self.iam.get_policy_version(**self.names)["PolicyVersion"]["Document"]
        else:
            role = stack.resource(f"{function.title()}Role")
            (name,) = self.iam.list_role_policies(RoleName=role)["PolicyNames"]
            self.names = {"RoleName": role, "PolicyName": name}
            self.document = self.iam.get_role_policy(**self.names)["PolicyDocument"]

    def _store(self, document):
        if not self.shared:
            self.iam.put_role_policy(**self.names, PolicyDocument=json.dumps(document))
            return
        made = self.iam.create_policy_version(
            PolicyArn=self.shared, PolicyDocument=json.dumps(document), SetAsDefault=True
        )
        self.iam.delete_policy_version(**self.names)  # IAM keeps only five
        self.names["VersionId"] = made["PolicyVersion"]["VersionId"]

    @contextlib.contextmanager
    def replaced_by(self, document):
        self._store(document)
        try:
            yield
        finally:
            self._store(self.document)

    def each_without_one_action(self):
        for number, statement in enumerate(self.document["Statement"]):
            for action in (each for each in statement["Action"] if "dynamodb:" not in each):
                document = copy.deepcopy(self.document)
                actions = document["Statement"][number]["Action"]
                actions.remove(action)
                if not actions:
                    del document["Statement"][number]
                yield f"{action} on {statement['Resource']}", document


def partitions(statement):
    condition = statement.get("Condition", {}).get("ForAllValues:StringLike", {})
    return condition.get("dynamodb:LeadingKeys", ["*"])


def test_the_policies_allow_every_operation(tour):
    tour.writes()
    tour.sweeps()
    tour.reads()
    tour.tools()
    assert BY_PATH.keys() - tour.visited == set(), "add these to tests/stack/tour.py"


def test_a_sweep_that_lacks_any_one_action_fails(stack, stack_webhook, tour):
    """DynamoDB's actions are left to test_permissions.py."""
    policy, unneeded = Policy(stack, Function.SWEEP), []
    for action, weakened in policy.each_without_one_action():
        stack.empty_table(keep=(layout.KEYS, layout.SINKS))
        if action.startswith("ssm:"):
            # A warm function remembers a sink's secret until the sink changes.
            again = ("--kind", "webhook", "--url", stack_webhook.url, "--replace")
            stack.watchbill("sinks", "add", "hook", *again, check=True)
        with policy.replaced_by(weakened), contextlib.suppress(Stopped):
            tour.sweeps()
            unneeded.append(action)
    assert unneeded == []

    stack.empty_table(keep=(layout.KEYS, layout.SINKS))
    tour.sweeps()


def test_a_policy_that_lacks_a_partition_fails(stack, tour):
    policy = Policy(stack, Function.RELEASE)
    weakened = copy.deepcopy(policy.document)
    partitions(weakened["Statement"][-1]).remove("history#*")
    with policy.replaced_by(weakened), pytest.raises(Stopped, match="release: 503"):
        tour.writes()


@pytest.mark.parametrize("function", [Function.CLAIM, Function.RELEASE])
def test_a_claim_or_release_cannot_delete_a_role(stack, function):
    role = stack.aws("iam").create_role(
        RoleName=f"like-{function}", AssumeRolePolicyDocument=ANYONE
    )
    document = json.dumps(Policy(stack, function).document)
    names = {"RoleName": f"like-{function}", "PolicyName": "copy"}
    stack.aws("iam").put_role_policy(**names, PolicyDocument=document)
    made = stack.aws("sts").assume_role(RoleArn=role["Role"]["Arn"], RoleSessionName="test")
    env = {
        "AWS_ACCESS_KEY_ID": made["Credentials"]["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": made["Credentials"]["SecretAccessKey"],
        "AWS_SESSION_TOKEN": made["Credentials"]["SessionToken"],
    }

    def delete(partition):
        key = {"pk": {"S": f"{partition}#acme"}, "sk": {"S": "a"}}
        stack.aws("dynamodb", env).delete_item(TableName=stack.table, Key=key)

    delete("holding")
    for partition in ("role", "history", "inbox"):
        with pytest.raises(ClientError, match="AccessDenied"):
            delete(partition)


@pytest.mark.parametrize("function", Function)
def test_no_function_may_write_keys_or_sinks(stack, function):
    for statement in Policy(stack, function).document["Statement"]:
        if {action for action in statement["Action"] if action.startswith("dynamodb:")} - READS:
            assert function is not Function.STATUS
            for pattern in partitions(statement):
                assert not fnmatchcase(layout.KEYS, pattern)
                assert not fnmatchcase(layout.SINKS, pattern)
