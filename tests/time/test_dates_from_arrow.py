import arrow
import pytest

import tidewheel as tw


class Daily(tw.TaskDay):
    timezone = "America/New_York"


class Weekly(tw.TaskWeek):
    timezone = "America/New_York"


class Hourly(tw.TaskHour):
    timezone = "America/New_York"


class InUtc(tw.TaskHour):
    timezone = "UTC"


class InBerlin(tw.TaskDay):
    timezone = "Europe/Berlin"


MONDAY, TUESDAY = arrow.get("2026-11-02"), arrow.get("2026-11-03")


@pytest.mark.parametrize(
    "make",
    [
        lambda: Daily(TUESDAY),
        lambda: Daily(date_value=MONDAY.shift(days=1)),
        lambda: Daily.instances_by_date_range("2026-11-01", TUESDAY),
        lambda: Daily.instances_by_date_range(TUESDAY, "2026-11-05"),
    ],
)
def test_a_date_that_would_become_the_day_before_is_refused(make):
    with pytest.raises(
        tw.TidewheelError, match=r"still 2026-11-02 in America/New_York. If you mean 2026-11-03"
    ):
        make()


def test_the_advice_gives_either_day():
    assert Daily(TUESDAY.date()).date_str == "2026-11-03"
    assert Daily(TUESDAY.datetime).date_str == "2026-11-02"


def test_it_is_taken_where_both_readings_give_one_period():
    assert InBerlin(TUESDAY).date_str == "2026-11-03"
    assert Weekly(TUESDAY).date_str == "2026-11-02"
    with pytest.raises(tw.TidewheelError, match="midnight in UTC"):
        Weekly(MONDAY)


def test_an_instant_is_still_converted():
    assert Daily(TUESDAY.shift(seconds=1)).date_str == "2026-11-02"
    assert Daily(InUtc("2026-11-03T00").date_value).date_str == "2026-11-02"
    assert Hourly(TUESDAY) is Hourly("2026-11-02T19")
