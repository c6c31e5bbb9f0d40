"""What tells a dataset's rows apart, so that their segments can be joined to the source."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from engine.dataset import Dataset, Shard, ShardSource
from engine.dataset.columns import as_text, contiguous
from engine.growth.compute import Runner
from engine.ingest.parsing import vocabulary

STAGE = "Finding the rows’ keys"
MOST_KEYS = 4
# The words of headers such as `week`, `day` or `case id`.
KEY_WORDS = (vocabulary.CALENDAR, vocabulary.DATE, vocabulary.PERIOD, vocabulary.LABEL)


@dataclass(frozen=True)
class RowKeys:
    """The keys after the meter and the date. Only undated rows of meters need any."""

    attributes: tuple[str, ...] = ()
    # Whether rows are counted from 1 within each meter, which keeps the source's order.
    counted: bool = False

    @classmethod
    def of(cls, dataset: Dataset, runner: Runner) -> "RowKeys":
        """Find the first few attributes that tell each meter's rows apart, or else count them."""
        schema = dataset.schema
        if schema.has_dates or not schema.has_meters or dataset.n_curves == dataset.n_meters:
            return cls()
        names = [
            item.name
            for item in schema.attributes
            if item.varies_by != "meter" and not item.has_missing and not item.uncertainty
        ]
        names = sorted(names, key=lambda name: not any(words(name) for words in KEY_WORDS))
        del names[MOST_KEYS:]
        needed = max(runner.map(STAGE, partial(_keys_needed, names), dataset.shards, 0.1))
        return cls(tuple(names[:needed])) if needed <= len(names) else cls(counted=True)

    def columns(self, shard: Shard) -> list[pl.Series]:
        keys = []
        if shard.meters is not None:
            keys.append(pl.Series("meter", shard.meters.dictionary_decode()))
        if shard.dates is not None:
            keys.append(pl.Series("date", shard.dates))
        if self.counted:
            starts = shard.meter_starts()
            places = np.arange(shard.n_rows) - np.repeat(starts[:-1], np.diff(starts))
            keys.append(pl.Series("row of meter", places + 1))
        for name in self.attributes:
            title = f"{name} (key)" if name == "meter" else name
            keys.append(pl.Series(title, as_text(contiguous(shard.attributes[name]))))
        return keys


def _keys_needed(names: list[str], source: ShardSource) -> int:
    """How many of the attributes tell the shard's rows apart. One more, if they do not suffice."""
    shard = source.load()
    keys = pl.DataFrame({"0": shard.meter_keys()})
    for count, name in enumerate(names, start=1):
        values = pl.Series(str(count), contiguous(shard.attributes[name]))
        # A measurement may differ in every row, but it is no key to join on.
        if values.dtype.is_float() and (values % 1 != 0).any():
            break
        if (keys := keys.with_columns(values)).n_unique() == shard.n_rows:
            return count
    return len(names) + 1
