import csv
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from engine.dataset import Dataset
from engine.ingest import REJECTED_FILE, Mapping, OpenQuestion, import_dataset


@dataclass
class Imported:
    dataset: Dataset

    def __post_init__(self):
        self.summary = self.dataset.origin["summary"]
        self.energy = self.dataset.energy_kwh
        self.attributes = {a.name: a for a in self.dataset.schema.attributes}
        self.curves, self.energies, self.values = {}, {}, {}
        for shard in (source.load() for source in self.dataset.shards):
            rows = range(shard.n_rows)
            meters = rows if shard.meters is None else shard.meters.to_pylist()
            keys = list(
                zip(meters, rows if shard.dates is None else map(str, shard.dates), strict=True)
            )
            self.curves |= zip(keys, shard.curves, strict=True)
            self.energies |= zip(keys, shard.energy_kwh, strict=True)
            self.values |= zip(keys, shard.attributes.to_pylist(), strict=False)

    @property
    def kw(self):
        """Every filled slot, by `date time`, and by meter too if there are several."""
        slots, several = self.dataset.schema.slot_labels(), self.dataset.n_meters > 1
        return {
            f"{meter} " * several + f"{day} {slots[slot]}": round(float(curve[slot]), 4)
            for (meter, day), curve in self.curves.items()
            for slot in np.flatnonzero(~np.isnan(curve))
        }

    @property
    def counts(self):
        return {o["outcome"]: o["readings"] for o in self.summary["outcomes"] if o["readings"]}

    @property
    def rejected(self):
        with Path(self.dataset.location, REJECTED_FILE).open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def write(tmp_path):
    """Save text, bytes or lines as a file. A path is passed through."""
    numbers = count(1)

    def write(content, name=None):
        if isinstance(content, Path):
            return content
        path = tmp_path / (name or f"file{next(numbers)}.csv")
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(tmp_path, write):
    numbers = count(1)

    def read(*files, attributes=(), backend=None, **options):
        out, tables = tmp_path / f"dataset{next(numbers)}", [write(table) for table in attributes]
        paths = [write(file) for file in files]
        return Imported(import_dataset(paths, out, Mapping(**options), tables, backend=backend))

    return read


@pytest.fixture
def asked(read):
    """The field of the mapping that importing these files asks for."""

    def asked(*files, **options):
        with pytest.raises(OpenQuestion) as raised:
            read(*files, **options)
        return raised.value.question.field

    return asked
