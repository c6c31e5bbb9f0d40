"""A change of kind on the stored curves gives what an import with that kind gives."""

import numpy as np
import pytest

from engine.ingest import Mapping, import_dataset
from engine.ingest.kinds import change_kinds

HOMES = """meter,floors,rooms,rating,area,storeys
A,1,1,B,50.5,1
B,10,2,A,60,2
C,2,3+,C,70,many
D,,2,A,80,3
"""


@pytest.fixture
def imported(tmp_path):
    rows = [
        f"{meter},2024-03-0{day} {hour:02}:00,{day + hour % 5}"
        for meter in "ABCD"
        for day in (1, 2, 3)
        for hour in range(24)
    ]
    (tmp_path / "load.csv").write_text("\n".join(["meter,time,kWh", *rows]))
    (tmp_path / "homes.csv").write_text(HOMES)
    return lambda name, mapping: import_dataset(
        [tmp_path / "load.csv"], tmp_path / name, mapping, [tmp_path / "homes.csv"]
    )


@pytest.mark.parametrize(
    "wanted",
    [
        Mapping(kinds={"floors": "category"}),
        Mapping(kinds={"rooms": "numeric"}),
        Mapping(kinds={"rating": "ordered"}, orders={"rating": ("C", "B", "A")}),
        Mapping(kinds={"weekday": "category"}),
    ],
)
def test_it_equals_an_import(imported, tmp_path, wanted):
    changed = change_kinds(imported("first", Mapping()), tmp_path / "changed", wanted)
    expected = imported("again", wanted)
    assert changed.schema == expected.schema
    for dataset in (changed, expected):
        dataset.origin["summary"]["notes"].sort()
    assert changed.origin == expected.origin
    ours, theirs = changed.shards[0].load(), expected.shards[0].load()
    np.testing.assert_array_equal(ours.curves, theirs.curves)
    for attribute in expected.schema.attributes:
        np.testing.assert_array_equal(ours.column(attribute), theirs.column(attribute))


@pytest.mark.parametrize("name", ["area", "storeys"])
def test_levels_that_the_stored_numbers_cannot_spell_need_the_files(imported, tmp_path, name):
    wanted = Mapping(kinds={name: "category"})
    assert change_kinds(imported("first", Mapping()), tmp_path / "changed", wanted) is None
