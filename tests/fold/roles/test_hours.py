from datetime import UTC, datetime

import pytest

from watchbill.fold.errors import BadInput
from watchbill.fold.roles.hours import parse_hours, stored_form
from watchbill.fold.times import HOUR, NEVER


def utc(text):
    return datetime.fromisoformat(f"2031-{text}").replace(tzinfo=UTC)


OFFICE = "Mon-Fri 09:00-17:00 Europe/Berlin"


@pytest.mark.parametrize(
    "typed",
    [
        "mon – fri 9:00 - 17:00 Europe/Berlin",
        "Monday to Friday 09.00-17.00 Europe/Berlin",
        "weekdays 09:00-12:00, 12:00-17:00 Europe/Berlin",
        "Mon,Tue,Wed 09:00-17:00; Thu, Fri 09:00-17:00 Europe/Berlin",
        "Mon-Wed 09:00-17:00 Europe/Berlin; Thu-Fri 08:00-16:00 UTC",
    ],
)
def test_hours_as_people_type_them(typed):
    hours = parse_hours(typed)
    for day, following in (("03-04", "03-05"), ("03-07", "03-10")):
        assert hours.next_inactive(utc(f"{day}T08:00")) == utc(f"{day}T16:00")
        assert hours.next_active(utc(f"{day}T16:00")) == utc(f"{following}T08:00")


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("Mon-Fri 9-5", "9-5"),
        ("Mon-Fri 9:00-5:00", "9:00-5:00"),
        ("Mon-Fri 09:00-09:00", "09:00-09:00"),
        ("Mon-Fri 09:00-25:00", "25:00"),
        ("Mon-Fri 09:00-17:00 Berlin", "Berlin"),
        ("Mon-Fri 09:00-17:00 ../etc/passwd", "passwd"),
        ("Mon-Fry 09:00-17:00", "Mon-Fry"),
        ("Mon 09:00-17:00 UTC Tue 09:00-10:00", "zone last"),
        (",", "names no time"),
    ],
)
def test_hours_that_could_be_misread_are_refused(typed, named):
    with pytest.raises(BadInput, match=named):
        stored_form(typed)


def test_a_range_across_midnight_belongs_to_the_day_that_it_starts_on():
    night = parse_hours("Fri 22:00-06:00")
    assert night.next_active(utc("03-07T03:00")) == utc("03-07T22:00")
    assert night.next_inactive(utc("03-08T03:00")) == utc("03-08T06:00")


def test_the_slas_clock_stops_over_a_weekend_on_which_the_clocks_change():
    # Friday 16:30 in winter time, and then Monday 09:30 in summer time.
    assert parse_hours(OFFICE).after(utc("03-28T15:30"), HOUR) == utc("03-31T07:30")


@pytest.mark.parametrize(("saturday", "hours"), [("03-29", 7), ("10-25", 9)])
def test_a_night_on_which_the_clocks_change_is_shorter_or_longer(saturday, hours):
    start, end = next(parse_hours("Sat 22:00-06:00 Europe/Berlin").periods(utc(saturday)))
    assert (end - start).total_seconds() == hours * HOUR


def test_hours_that_are_the_whole_week_never_end():
    assert parse_hours("daily 00:00-24:00 Asia/Tokyo").next_inactive(utc("03-03")) == NEVER
