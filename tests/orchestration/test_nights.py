"""The date rule, for scheduled, manual and backfill runs."""

import datetime as dt
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.errors import SpecError
from pipeline_runtime.orchestration import nights
from pipeline_runtime.orchestration.nights import Night
from pipeline_runtime.spec.dates import days_between

moment = dt.datetime.fromisoformat
day = dt.date.fromisoformat

# Clocks change at 02:00, at midnight, at 23:00, by half an hour, and never, far east and west.
ZONES = [
    "UTC",
    "America/New_York",
    "Europe/Paris",
    "America/Havana",
    "America/Nuuk",
    "Australia/Lord_Howe",
    "Pacific/Kiritimati",
    "Pacific/Pago_Pago",
]


def scheduled(schedule, timezone, now, count):
    """The runs of a scheduler that is always up, and knows each only by its logical date."""
    runs, last = [], None
    for _ in range(count):
        night = nights.next_due(schedule, timezone, last, None, now)
        runs.append(night)
        now, last = night.instant(timezone), Night.labelled(night.label)
    return runs


def date_of(night, timezone):
    return nights.run_date(
        automated=True,
        given=None,
        logical_date=night.label,
        run_after=night.instant(timezone),
        timezone=timezone,
    )


def manual(triggered, timezone="UTC", date=None, logical=None):
    return nights.run_date(
        automated=False,
        given=date,
        logical_date=logical and moment(logical),
        run_after=moment(triggered),
        timezone=timezone,
    )


def backfill(schedule, first, last):
    found, night = [], None
    while (night := nights.next_in_range(schedule, night, day(first))).date <= day(last):
        found.append(str(night.date))
    return found


def test_the_run_that_fires_on_10_march_processes_9_march():
    [night] = scheduled("0 2 * * *", "Asia/Tokyo", moment("2024-03-10T09:00+09:00"), 1)
    assert night.instant("Asia/Tokyo") == moment("2024-03-10T02:00+09:00")
    assert date_of(night, "Asia/Tokyo") == night.label.date() == day("2024-03-09")


@pytest.mark.parametrize("timezone", ZONES)
@pytest.mark.parametrize("time", ["0 0", "30 0", "30 1", "0 2", "30 2", "30 23"])
def test_a_change_of_clocks_skips_and_doubles_no_day(timezone, time):
    runs = scheduled(f"{time} * * *", timezone, moment("2024-03-01T12:00Z"), 260)
    dates = [date_of(night, timezone) for night in runs]
    assert dates == days_between(dates[0], dates[0] + dt.timedelta(days=259))
    for night, date in zip(runs, dates, strict=True):
        fires = night.instant(timezone)
        assert fires.astimezone(ZoneInfo(timezone)).date() > date, "the day must be over"
        assert night.label < fires, "Airflow holds back a run whose logical date is ahead"


@given(
    st.sampled_from(["@hourly", "*/30 * * * *", "0 */6 * * *", "0 2 * * 1-5", "@weekly"]),
    st.sampled_from(ZONES),
    st.sampled_from(["2024-03-09", "2024-03-30", "2024-10-26", "2024-11-02"]),
    st.integers(0, 48 * 60),
)
def test_logical_dates_never_repeat(schedule, timezone, start, minutes):
    now = moment(f"{start}T00:00Z") + dt.timedelta(minutes=minutes)
    runs = scheduled(schedule, timezone, now, 30)
    assert all(first.label < second.label for first, second in pairwise(runs))


def test_a_weekly_run_reads_up_to_the_day_before():
    runs = scheduled("0 2 * * 1", "UTC", moment("2024-06-12T00:00Z"), 2)
    assert [str(date_of(night, "UTC")) for night in runs] == ["2024-06-09", "2024-06-16"]


def test_after_an_outage_only_the_latest_night_runs():
    last = Night(moment("2024-06-01T02:00"))
    night = nights.next_due("0 2 * * *", "UTC", last, None, moment("2024-06-09T08:00Z"))
    assert night.date == day("2024-06-08")


def test_nothing_is_due_without_a_schedule_or_before_the_start():
    now = moment("2024-06-09T08:00Z")
    assert nights.next_due(None, "UTC", None, None, now) is None
    assert nights.next_due("@daily", "UTC", None, day("2024-07-01"), now).date == day("2024-07-01")


@pytest.mark.parametrize("schedule", [None, "@daily", "0 2 * * *", "59 23 * * *", "@hourly"])
def test_a_backfill_has_each_date_once_with_both_ends(schedule):
    assert backfill(schedule, "2024-03-09", "2024-03-11") == [
        "2024-03-09",
        "2024-03-10",
        "2024-03-11",
    ]


def test_a_backfill_of_a_weekly_schedule_has_the_days_that_it_would_have_run():
    assert backfill("0 2 * * 1", "2024-06-01", "2024-06-12") == ["2024-06-02", "2024-06-09"]


@pytest.mark.parametrize("timezone", ZONES)
def test_a_bare_date_and_local_midnight_mean_that_day(timezone):
    local = dt.datetime(2024, 6, 1, tzinfo=ZoneInfo(timezone))
    for bound in (moment("2024-06-01T00:00Z"), local):
        assert nights.day_meant(bound, timezone) == day("2024-06-01")


def test_a_manual_run_takes_the_day_before_its_trigger_in_the_specs_zone():
    # No clock is read, so a retry after midnight can't differ.
    assert manual("2024-06-10T23:59:59Z") == day("2024-06-09")
    assert manual("2024-06-10T23:59:59Z", "Asia/Tokyo") == day("2024-06-10")
    assert manual("2024-06-10T01:00Z", "America/New_York") == day("2024-06-08")


def test_the_forms_logical_date_of_now_means_yesterday():
    assert manual("2024-06-10T15:00:20Z", logical="2024-06-10T15:00Z") == day("2024-06-09")
    assert manual("2024-06-10T00:00:20Z", logical="2024-06-09T23:59Z") == day("2024-06-09")


def test_the_date_param_comes_before_an_earlier_logical_date():
    now, old = "2024-06-10T15:00Z", "2024-05-01T00:00Z"
    assert manual(now, "America/New_York", logical=old) == day("2024-05-01")
    assert manual(now, date="2024-04-02", logical=old) == day("2024-04-02")
    with pytest.raises(SpecError, match="YYYY-MM-DD"):
        manual(now, date="2 April")


@pytest.mark.parametrize(
    "schedule", ["nightly", "", "0 25 * * *", "0 2 * *", "0 0 30 2 *", "* * * * * *", "@once"]
)
def test_a_schedule_that_cannot_fire_is_refused(schedule):
    assert not nights.is_schedule(schedule)
    assert nights.is_schedule("@quarterly")
