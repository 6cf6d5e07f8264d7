from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from watchbill.documents.frontmatter import parse, read_duties
from watchbill.documents.role_document import (
    edit,
    is_other_document,
    new_document,
    read_config,
    with_keys,
)
from watchbill.fold.errors import BadInput, PastLimit, TooLarge
from watchbill.fold.roles.config import Policy, RoleConfig
from watchbill.store.protocol import FORMAT
from watchbill.transfer.strict_yaml import strict_role

CLEAN = """\
---
type: Role
title: Lookout
policy: exclusive
sla_hours: 6
maintainer: oona
---
Watch the horizon.
"""
CONFIG = RoleConfig(policy=Policy.EXCLUSIVE, sla_hours=6, maintainer="oona", format=FORMAT)


def having(line):
    """The clean document with one key's line replaced, or with a line added as line 7."""
    key = line.split(":")[0]
    old = next((each for each in CLEAN.splitlines() if each.startswith(f"{key}:")), None)
    return CLEAN.replace(old, line) if old else CLEAN.replace("oona\n", f"oona\n{line}\n")


AS_TYPED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "trailing spaces": CLEAN.replace("\n", " \t\n"),
    "double spaced": CLEAN.replace("\n", "\n\n"),
    "indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()),
    "keys indented": CLEAN.replace("\n", "\n  ", 5),
    "no final newline": CLEAN.partition("\nWatch")[0],
    "heading above": "Lookout\n---\n\nCopy this for a new role.\n\n" + CLEAN,
    "old frontmatter commented out": "<!--\n---\npolicy: shared\n---\n-->\n" + CLEAN,
    "code fence": f"```yaml\n{CLEAN}```\n",
    "closed by dots": CLEAN.replace("oona\n---", "oona\n..."),
    "comment lines": having("# policy: shared\n  # sla_hours: 1"),
    "comment after value": having("policy: exclusive\t# shared | exclusive"),
    "comment after quotes": having("maintainer: 'oona' # it's her turn"),
    "upper case": CLEAN.replace("policy: exclusive", "Policy: EXCLUSIVE").replace("Role", "ROLE"),
    "no space": CLEAN.replace(": ", ":"),
    "space before colon": CLEAN.replace(": ", " :  "),
    "no-break space": CLEAN.replace(": ", ":\u00a0"),
    "full-width colon": CLEAN.replace(": ", "："),
    "quoted key": CLEAN.replace("policy", '"policy"'),
    "curly quotes": having("policy: “exclusive”"),
    "value on the next line": having("maintainer:\n  oona"),
    "colon in text": having("description: First: look. Then: shout"),
    "wrapped text with a colon": having("description: First: look,\n  and then shout"),
    "emphasis": having("description: *never* sleep"),
    "quotes in quotes": having('description: "say "land ho" twice"'),
    "rule in a block": having("description: |\n  one\n  ---\n  policy: shared"),
    "list": having("tags:\n- sea\n- night"),
    "wrapped flow list": having("tags: [\n  sea,\n]"),
    "another tool's policy": having("retry:\n  policy: backoff"),
    "similar keys": having("maintainer_email: o@example.org\nsubtitle: x\nowner: y"),
    "no such day": having("reviewed: 2031-13-01"),
    "wrong tag": having("urgent: !!bool very"),
    "terms in the body": CLEAN + "---\npolicy: shared\n---\n",
}


@pytest.mark.parametrize("text", AS_TYPED.values(), ids=AS_TYPED)
def test_a_document_as_typed_reads_as_the_clean_one(text):
    assert read_config(text, "lookout.md") == CONFIG


@pytest.mark.parametrize("text", AS_TYPED.values(), ids=AS_TYPED)
def test_tidying_gives_strict_yaml_with_the_same_terms(text):
    tidy = strict_role(text)
    assert tidy.startswith("---")
    assert next(yaml.safe_load_all(tidy.replace("\r", "")))["type"].lower() == "role"
    assert read_config(tidy, "lookout.md") == CONFIG


@pytest.mark.parametrize("text", AS_TYPED.values(), ids=AS_TYPED)
def test_parking_and_unparking_restores_every_byte(text):
    parked = edit(text, {"dormant_until": "2040-01-02T03:04:05Z"})
    assert read_config(parked, "x").dormant_until == datetime(2040, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert edit(parked, {"dormant_until": None}) == text


@pytest.mark.parametrize(
    ("typed", "hours"),
    [
        ("1.5", 1.5),
        ("1,5", 1.5),
        ('"6"', 6),
        ("06", 6),
        ("010", 10),
        ("1e2", 100),
        ("6 Hours", 6),
        ("90m", 1.5),
        ("1h30m", 1.5),
        ("2d", 48),
    ],
)
def test_sla(typed, hours):
    assert read_config(having(f"sla_hours: {typed}"), "x").sla_hours == hours


@pytest.mark.parametrize(
    "name",
    [
        "no",
        "007",
        "12:30",
        "@harbour",
        "bot:7",
        "a#b",
        "港",
        "ci[bot]",
        "Oona Roe",
        "o@example.org",
    ],
)
def test_a_maintainer_stays_as_typed(name):
    assert read_config(having(f"maintainer: {name}"), "x").maintainer == name


def test_a_blank_key_takes_its_default_aloud():
    config = read_config(having("sla_hours:"), "x")
    assert (config.sla_hours, config.warnings) == (24, ("sla_hours is blank, so it is 24",))


@pytest.mark.parametrize("typed", ["soon", "03/04/2040", "2040-13-01", "[2040-01-01]", "x" * 500])
def test_a_park_that_is_not_a_time_is_absent_with_a_warning(typed):
    config = read_config(having(f"dormant_until: {typed}"), "x")
    (warning,) = config.warnings
    assert config.dormant_until is None
    assert warning.startswith("dormant_until")
    assert len(warning) < 200


@pytest.mark.parametrize(
    ("text", "line", "named"),
    [
        (having("policy: exclusiv"), 4, "write shared or exclusive"),
        *(
            (having(f"sla_hours: {typed}"), 5, "sla_hours")
            for typed in ("0", "-6", "inf", "nan", "1e999", "1,500", "6:30", "six", "6 months")
        ),
        (having("maintainer: [oona, bo]"), 6, "one value"),
        *(
            (having(f"maintainer: {typed}"), 6, "name one")
            for typed in (
                *(
                    "oona, bo",
                    "oona;bo",
                    "oona and bo",
                    "@oona @bo",
                    "'oona', 'bo'",
                    "“oona”, “bo”",
                ),
                *("\n  oona\n  bo", "oona\n  bo", ">\n  oona\n  bo", "[oona", "oona]", "{oona"),
            )
        ),
        (having("maintainer: '*'"), 6, "everyone"),
        (having("maintainer: #ops"), 6, "quote"),
        (having('maintainer: "oona'), 6, "quote"),
        (having("POLICY: shared"), 7, "also set on line 4"),
        (having("sla-hours: 1"), 7, "sla_hours"),
        (having("slaHours: 1"), 7, "sla_hours"),
        (having("sla: 1"), 7, "sla_hours"),
        (having("maintainers: bo"), 7, "maintainer"),
        (having("parked_until: 2040-01-01"), 7, "dormant_until"),
        (having("dormant_until = 2040-01-01").replace("oona", "'oona'"), 7, "key: value"),
        (having("dormant_until 2040-01-01"), 7, "key: value"),
        (CLEAN.replace("policy", " policy"), 4, "policy is indented"),
        (CLEAN.replace("title: Lookout\npolicy", "meta:\n  policy"), 4, "policy is indented"),
        ("dormant_until: 2040-01-01\n" + CLEAN, 1, "above the frontmatter"),
        (CLEAN.replace("type: Role\n", ""), 1, "type: Role"),
        (having("type: Lease"), 2, "type: Role"),
        (CLEAN.replace("oona\n---", "oona"), 1, "---"),
        (CLEAN.replace("oona\n---", "oona") + "\n---\n", 7, "---"),
        (CLEAN.removeprefix("---\n"), 1, "no frontmatter"),
        ("", 1, "no frontmatter"),
        (having("a: &x [1]\nb: [*x, *x]"), 8, "alias"),
        (having("<<: *base"), 7, "alias"),
    ],
)
def test_a_refusal_names_file_line_and_fix(text, line, named):
    with pytest.raises(BadInput) as refusal:
        read_config(text, "lookout.md")
    assert str(refusal.value).startswith(f"lookout.md:{line}: ")
    assert named in str(refusal.value)
    assert refusal.value.facts == {"file": "lookout.md", "line": line}


@pytest.mark.parametrize(
    ("typed", "line", "named"),
    [
        ("---\npolicy: exclusive", 4, "policy is below the frontmatter"),
        ("---\n\ntitle: x\nSLA_hours: 2 # short", 6, "above the --- on line 3"),
        ("---\n- maintainer: oona", 4, "maintainer is below"),
        ("title: x\n  policy:exclusive", 4, "policy is indented under title"),
        ("title: x\n  sla_hours:2", 4, "sla_hours is indented"),
        ("meta:\n  Policy: 'Exclusive'", 4, "policy is indented"),
        ("meta:\n  a:\n    sla-hours: 2", 5, "sla_hours is indented"),
        ("meta: {a: {Dormant_until: soon}}", 3, "dormant_until is indented"),
        ("tags:\n  - ops\n  - policy: exclusive", 5, "policy is indented"),
        ("tags: [ops, policy:exclusive]", 3, "policy is indented"),
        ("description: >\n  Steers.\n  policy: exclusive", 5, "policy is indented"),
        ("exclusive: true", 3, "write `policy: exclusive`"),
        ("shared: no", 3, "write `policy: exclusive`"),
        ("mode: Exclusive", 3, "write `policy: exclusive`"),
    ],
)
def test_a_key_that_would_have_no_effect_is_refused(typed, line, named):
    with pytest.raises(BadInput, match=f"^x:{line}: .*{named}"):
        read_config(f"---\ntype: Role\n{typed}\n---\n", "x")


@pytest.mark.parametrize(
    "typed",
    [
        "---\nPolicy: be kind.\nMaintainer: whoever is awake",
        "---\n```yaml\npolicy: exclusive\n```",
        "---\n\n    policy: exclusive",
        "---\n# Other teams\npolicy: exclusive",
        "description: |\n  Policy: answer first.\n  SLA: as agreed",
        "retry:\n  - policy: backoff",
        "title: Exclusive\ntags: [exclusive, policy]",
    ],
)
def test_prose_and_code_are_not_keys(typed):
    assert read_config(f"---\ntype: Role\n{typed}\n---\n", "x") == RoleConfig(format=FORMAT)


@pytest.mark.parametrize("typed", ['"Roe, Oona"', "'Roe, Oona' # a, b", "“Roe, Oona”"])
def test_a_quoted_maintainer_may_hold_a_comma(typed):
    text = having(f"maintainer: {typed}\ndescription: a: b")
    assert read_config(text, "x").maintainer == "Roe, Oona"
    assert read_config(strict_role(text), "x").maintainer == "Roe, Oona"


def test_limits():
    assert read_config(having("a: " + "[" * 20 + "]" * 20), "x") == CONFIG
    block = "a:\n" + "".join(" " * depth + "a:\n" for depth in range(1, 30))
    for deep in (
        "a: " + "[" * 21 + "]" * 21,
        "a: " + "{a: " * 10_000,
        "a: " + "[" * 10_000 + "]" * 10_000,
        "a:\n" + "- " * 10_000,
        block,
    ):
        with pytest.raises(PastLimit, match="20 levels"):
            read_config(having(deep), "x")
    assert read_config(CLEAN.ljust(256 * 1024), "x") == CONFIG
    with pytest.raises(TooLarge, match="262,144"):
        read_config(CLEAN.ljust(256 * 1024 + 1), "x")


def test_an_edit_keeps_the_comment_and_the_spelling_of_the_key():
    text = CLEAN.replace("maintainer: oona", 'Maintainer:  "a # b"   # ask first')
    assert edit(text, {"maintainer": "bo"}) == text.replace('"a # b"', "bo")


def test_an_edit_replaces_all_lines_of_a_value_and_no_more():
    text = having("maintainer:\n  oona\n\n# note")
    assert edit(text, {"maintainer": "bo"}) == having("maintainer: bo\n\n# note")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1) | st.text("#:'\"-[ a1\n\\*&", min_size=1))
def test_any_text_survives_an_edit(value):
    text = edit(CLEAN, {"note": value})
    assert parse(text, "x").entries["note"].value() == value
    assert next(yaml.load_all(text, yaml.BaseLoader))["note"] == value


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from([*"#:'\"-[]{},&*!|>? \t\n\r\x00\x85a", "policy", "---"])))
def test_anything_typed_is_read_or_refused(marks):
    text = CLEAN.replace("title: Lookout", "title:" + "".join(marks))
    try:
        config = read_config(text, "x")
    except BadInput as refusal:
        assert refusal.facts["line"] >= 1
    else:
        assert read_config(strict_role(text), "x") == config


def test_a_list_is_written_on_one_line_and_keeps_its_comment():
    text = having('notify: [o\'neil, "a # b"] # in order')
    edited = with_keys(text, {"notify": ("deputy", "@duty")})
    assert edited == having('notify: [deputy, "@duty"] # in order')


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text() | st.text("#:'\"[], a1\n🙂") | st.sampled_from(["no", "null", "a, b"])))
def test_any_list_survives_an_edit(values):
    text = with_keys(CLEAN, {"notify": values})
    assert text.count("\n") == CLEAN.count("\n") + 1
    assert parse(text, "x").entries["notify"].value() == values
    assert next(yaml.load_all(text, yaml.BaseLoader))["notify"] == values


def test_new_document_and_duties():
    assert read_config(new_document("no: #1"), "x") == RoleConfig(format=FORMAT)
    assert read_duties(having("checkpoint_ref: notes/a.json # latest")) == (
        "Watch the horizon.\n",
        "notes/a.json",
    )


@pytest.mark.parametrize(
    ("name", "text", "other"),
    [
        ("README.md", "# Our roles\n", True),
        ("notes.md", "---\ntype: Note\n---\n", True),
        ("lookout.md", "Watch the horizon.\n", False),
        ("lookout.md", "---\ntype: Rolle\n---\n", False),
        ("lookout.md", having("type: Job"), False),
    ],
)
def test_only_plainly_other_documents_are_passed_over(name, text, other):
    assert is_other_document(name, text) is other
