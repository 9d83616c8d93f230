from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from helpers import invoke
from hypothesis import given
from hypothesis import strategies as st

from refresher.parsing.cron import Schedule


def times(cron, after, count, zone="UTC"):
    result = invoke(
        "schedule", "--cron", cron, "--timezone", zone, "--after", after, "--next", count
    )
    return [datetime.fromisoformat(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("cron", ["0 3 * * 0", "0 3 * * 7", "0 3 * * SUN", "@weekly"])
def test_sunday(cron):
    assert [time.strftime("%a %d") for time in times(cron, "2027-01-04", 2)] == ["Sun 10", "Sun 17"]


def test_day_and_weekday_are_alternatives():
    assert [time.day for time in times("0 0 13 * 5", "2027-01-07", 3)] == [8, 13, 15]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("cron", ["30 2 * * *", "30 1 * * *"])
def test_once_a_day_across_both_clock_changes(cron, zone):
    found = times(cron, "2027-01-01T00:00", 365, zone)
    assert all(
        later.date() - earlier.date() == timedelta(days=1) for earlier, later in pairwise(found)
    )


@given(st.integers(0, 4 * 3600), st.sampled_from(["30 2 * * *", "*/20 * * * *"]))
def test_times_only_advance_in_the_repeated_hour(seconds, cron):
    moment = datetime.fromisoformat("2027-10-30T23:00Z") + timedelta(seconds=seconds)
    assert Schedule.parse(cron, "Europe/Berlin").after(moment).timestamp() > moment.timestamp()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cron", "0 0 30 2 *"], "day-of-month"),
        (["--cron", "0 0 3 * * *"], "five fields"),
        (["--timezone", "Mars/Olympus"], "time zone"),
        (["--after", "soon"], "soon"),
    ],
)
def test_bad_schedules_say_why(arguments, cause):
    result = invoke("schedule", *arguments)
    assert result.exit_code == 2 and cause in result.stderr
