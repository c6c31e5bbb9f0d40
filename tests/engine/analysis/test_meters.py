import pytest

from engine.analysis import meters
from engine.analysis.calendar import segment_calendar
from engine.analysis.meters import list_meters, meter_days
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.tree import RowFilter
from tests.engine.analysis.tiny import FRIDAY, ROWS, SATURDAY, tiny


def ids(found):
    return [row["meter"] for row in found["meters"]]


def test_the_calendar_counts_curves_by_segment_and_date():
    calendar = segment_calendar(tiny(), Runner())
    assert (calendar["dates"], calendar["curves"]) == ([FRIDAY, SATURDAY], [[2, 2], [2, 0]])
    with pytest.raises(InputError, match="no dates"):
        segment_calendar(tiny(dated=False), Runner())


def test_the_least_typical_meter_comes_first():
    data = tiny()
    found = list_meters(data, data.tree.leaves[0].id, Runner())
    assert ids(found) == ["b", "a"]
    b = found["meters"][0]
    assert (b["curves"], b["energy_kwh"], b["mean"]) == (2, 78, [1.5, 3, 1, 2])
    # The homes' mean is 1.25, 2.25, 1.5 and 8/3.
    assert b["distance"] == pytest.approx(((1 / 16 + 9 / 16 + 1 / 4 + 4 / 9) / 4) ** 0.5)


def test_lists_are_ordered_searched_and_bounded(monkeypatch):
    monkeypatch.setattr(meters, "LISTED_METERS", 3)
    found = list_meters(tiny(), 0, Runner(), "largest")
    assert (found["matching"], ids(found)) == (4, ["c", "d", "a"])
    assert ids(list_meters(tiny(), 0, Runner(), "id", search="D")) == ["d"]
    assert list_meters(tiny(), 0, Runner(), search="(") == {"matching": 0, "meters": []}


def test_a_near_empty_meter_is_listed_but_not_ranked():
    data = tiny([*ROWS, ("e", "home", FRIDAY, [0, 0, 0.001, 0])], scale="meter")
    last = list_meters(data, 0, Runner())["meters"][-1]
    assert (last["meter"], last["near_empty"], last["distance"]) == ("e", True, None)
    assert meter_days(data, "e", Runner())["near_empty"]


def test_one_meters_days():
    data = tiny(scale="meter")
    days = meter_days(data, "a", Runner())
    (segment,) = days["segments"]
    assert (days["attributes"], days["mean_kw"]) == ({"kind": "home"}, [2, 1.75])
    assert (segment["labels"], segment["days"][0]) == ([FRIDAY, SATURDAY], [1, 2, 1, 4])
    assert segment["mean"] == pytest.approx([kw / 1.875 for kw in (1, 1.5, 2, 3)])
    assert meter_days(data, "z", Runner()) is None
    assert meter_days(tiny(rows=RowFilter(excluded_meters=("a",))), "a", Runner()) is None
