import subprocess
import sys

import pytest

from watchbill.documents.role_document import outdated_keys, read_config
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.schedule import Schedule


def document(typed):
    return f"---\ntype: Role\nschedule: {typed}\n---\n"


WEEKDAYS = "At 02:00 on Monday through Friday"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("0 2 * * 1-5", WEEKDAYS),
        ('"0  2\t* *  MON-fri"  # nightly', WEEKDAYS),
        ("“0 2 * * Monday – Friday”", WEEKDAYS),
        ("'00 02 ? * 1-5'", WEEKDAYS),
        ("0 2 * * 7", "At 02:00 on Sunday"),
        ("0 2 * * Fri-Sun", "At 02:00 on Friday through Sunday"),
        ("0 2 * * sun-sun", "At 02:00 on Sunday"),
        ("0 2 * * Tues, thurs", "At 02:00 on Tuesday and Thursday"),
        ("0 0 29 February *", "At 00:00 on February 29"),
        ("0 2 * * MON#1", "At 02:00 on the first Monday of the month"),
        ("* * * * *", "Every minute"),
        ("*/5 * * * *", "Every fifth minute of every hour"),
        ("@Daily", "At 00:00 every day"),
    ],
)
def test_cron_as_people_type_it(typed, words):
    config = read_config(document(typed), "triage.md")
    assert Schedule(cron=config.schedule).words == f"{words} (UTC)"
    assert (config.sla_hours, config.alert_after_failures) == (1, 1)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("0 0 30 2 *", "never comes"),
        ("0 0 */31 2 1#5", "never comes"),
        ("0 24 * * *", "'24' as its hour"),
        ("0 2 * * mun", "'mun' as its day of the week"),
        ("0 2 * * fri-mon", "rising order"),
        ("0 2 * * 1#2/3", "day of the week"),
        ("*/90 * * * *", "longer than the range"),
        ("0 0 2 * * *", "has 6 fields"),
        ("0 2 * * * /usr/local/bin/job", "the command"),
        ("nightly", "has 1 field"),
        ("@reboot", "is not one of @hourly"),
        ("CRON_TZ=Europe/Berlin 0 2 * * *", "role's timezone"),
        ("0 2 * * * Europe/Berlin", "role's timezone"),
        ("1," * 200 + "1 * * * *", "the limit is 300"),
    ],
)
def test_what_is_refused(typed, cause):
    with pytest.raises(BadInput, match=f"triage.md:3: .*{cause}"):
        read_config(document(typed), "triage.md")


@pytest.mark.parametrize("typed", ["0 2 * * *", "most nights"])
def test_a_key_that_was_stored_when_it_meant_nothing_still_means_nothing(typed):
    config = read_config(document(typed), "triage.md", 2)
    assert (config.schedule, config.sla_hours, config.alert_after_failures) == (None, 24, 3)
    assert outdated_keys(document(typed), 2) == ("schedule",)


def test_a_command_that_meets_no_schedule_does_not_load_cronsim():
    script = (
        "import sys; from watchbill.cli.main import main\n"
        "for each in ('roles define acme x', 'roles list acme', 'escalate acme', 'report acme'):\n"
        "    try: main(each.split())\n"
        "    except SystemExit as stop: assert not stop.code\n"
        "assert 'cronsim' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
