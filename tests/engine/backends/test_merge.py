from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from engine.backends.base import merge, merged_by


@dataclass(frozen=True)
class Found:
    sums: tuple
    names: list
    weeks: set
    levels: dict
    has_gaps: bool
    example: str | None
    peak: float = field(metadata=merged_by(max))


def test_each_field_is_merged_by_its_type():
    mine = Found((np.ones(2), 1), ["a"], {1}, {"use": Counter(a=1)}, True, None, 3.0)
    levels = {"use": Counter(a=2, b=1), "site": Counter(c=1)}
    merged = merge(mine, Found((np.ones(2), 2), ["b"], {1, 2}, levels, True, "x", 2.0))
    assert (merged.sums[0].tolist(), merged.sums[1]) == ([2, 2], 3)
    assert (merged.names, merged.weeks) == (["a", "b"], {1, 2})
    assert merged.levels == {"use": {"a": 3, "b": 1}, "site": {"c": 1}}
    assert merged.has_gaps is True
    assert (merged.example, merged.peak) == ("x", 3.0)
