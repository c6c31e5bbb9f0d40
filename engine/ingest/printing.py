"""A dataset's curves as CSV."""

from collections.abc import Iterator

import polars as pl

from engine.dataset import Dataset
from engine.errors import InputError
from engine.ingest.parsing.cells import excel_safe


def curves_csv(dataset: Dataset) -> Iterator[str]:
    """Meter, date and the kW of each slot, a shard at a time. What is missing is empty."""
    slots = dataset.schema.slot_labels()
    if not slots:
        raise InputError(f"{dataset.location} is a plain table, without curves.")
    yield ",".join(["meter", "date", *slots]) + "\n"
    for source in dataset.shards:
        shard = source.load()
        meters = dates = pl.Series([None] * shard.n_rows, dtype=pl.String)
        if shard.meters is not None:
            ids = pl.Series([excel_safe(meter) for meter in shard.meters.dictionary.to_pylist()])
            meters = ids.gather(shard.meters.indices.to_numpy())
        if shard.dates is not None:
            dates = pl.Series(shard.dates)
        kw = pl.DataFrame(shard.curves, slots, orient="row").fill_nan(None)
        rows = pl.DataFrame({"meter": meters, "date": dates}).hstack(kw)
        yield rows.write_csv(include_header=False)
