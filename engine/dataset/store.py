"""Open and write dataset folders."""

import json
import os
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np
from pyarrow import fs

from engine.dataset import files
from engine.dataset.documents import from_plain, reading
from engine.dataset.schema import Schema
from engine.dataset.shard import Shard, ShardFile, write_shard
from engine.errors import InputError

FORMAT = "loadtree-dataset"
VERSION = 1
MANIFEST = "manifest.json"
DEFAULT_SHARD_BYTES = 32 * 2**20


def rows_a_shard(points: int, n_attributes: int) -> int:
    shard_bytes = int(os.environ.get("LOADTREE_SHARD_BYTES", DEFAULT_SHARD_BYTES))
    return max(1, shard_bytes // (4 * points + 8 * n_attributes + 16))


@dataclass(frozen=True)
class Dataset:
    location: str
    schema: Schema
    shards: tuple[ShardFile, ...]
    energy_kwh: float = 0.0
    first_date: date | None = None
    last_date: date | None = None
    # Plain data on where the rows came from, such as an import's mapping and summary.
    origin: dict[str, Any] = field(default_factory=dict)

    @property
    def n_values(self) -> int:
        """A measure of the work that one pass takes."""
        return self.n_curves * max(self.schema.points, len(self.schema.attributes))

    @property
    def n_curves(self) -> int:
        return sum(shard.n_rows for shard in self.shards)

    @property
    def n_meters(self) -> int:
        return sum(shard.n_meters for shard in self.shards)

    @classmethod
    def open(cls, location: str | Path) -> "Dataset":
        folder = files.absolute(location)
        filesystem, path = files.resolve(f"{folder}/{MANIFEST}")
        try:
            with filesystem.open_input_stream(path) as stream:
                manifest = json.loads(stream.read())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{location} is not a dataset: it has no readable {MANIFEST}."
            ) from error
        with reading(manifest, FORMAT, VERSION, f"{location}/{MANIFEST}"):
            listed = manifest["shards"]
            first_rows = accumulate((shard["rows"] for shard in listed), initial=0)
            shards = tuple(
                ShardFile(
                    f"{folder}/{shard['file']}",
                    shard["rows"],
                    shard["meters"],
                    first_row,
                    shard.get("crc32"),
                )
                for shard, first_row in zip(listed, first_rows, strict=False)
            )
            first, last = (day and date.fromisoformat(day) for day in manifest["dates"])
            schema = from_plain(Schema, manifest["schema"])
            return cls(
                folder, schema, shards, manifest["energy_kwh"], first, last, manifest["origin"]
            )


@dataclass(frozen=True)
class WrittenShard:
    """A shard's file, and what the manifest needs to know of its rows."""

    file: ShardFile
    energy_kwh: float
    date_range: tuple[date, ...]

    @classmethod
    def write(cls, location: str, shard: Shard) -> "WrittenShard":
        if shard.curves is not None:
            shard = replace(shard, curves=shard.curves.astype(np.float32, copy=False))
        energy = 0.0 if shard.energy_kwh is None else float(np.nansum(shard.energy_kwh))
        dates = () if shard.dates is None else (shard.dates.min().item(), shard.dates.max().item())
        file = write_shard(location, shard)
        return cls(replace(file, checksum=files.checksum_of(location)), energy, dates)


class DatasetWriter:
    """Writes a dataset aside and publishes it in one step. Leaving unpublished removes it all."""

    def __init__(self, location: str | Path, for_executors: bool = False) -> None:
        """`for_executors` lets other users' processes write the shards."""
        self.location = files.absolute(location)
        self._opens_up = for_executors and not files.is_remote(self.location)
        self._filesystem, self._path = files.resolve(self.location)
        self._refuse_if_taken()
        # Object stores cannot rename a folder; there, writing the manifest is the one step.
        aside = "" if files.is_remote(self.location) else f".{uuid.uuid4().hex[:8]}.partial"
        self.staging = self.location + aside
        self._staging_path = self._path + aside
        self._written: list[WrittenShard] = []
        self._published = False

    def _refuse_if_taken(self) -> None:
        inside = fs.FileSelector(self._path, allow_not_found=True)
        try:
            taken = files.info(self.location).is_file or self._filesystem.get_file_info(inside)
        except OSError as error:
            raise InputError(f"{self.location} cannot be written: {error}") from error
        if taken:
            raise InputError(f"{self.location} already exists. Choose a new folder.")

    def __enter__(self) -> Self:
        try:
            self._filesystem.create_dir(self._staging_path)
            if self._opens_up:
                self._usual_mode = Path(self.staging).stat().st_mode
                files.open_like_parent(Path(self.staging))
        except OSError as error:
            raise InputError(f"{self.location} cannot be written: {error}") from error
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._published:
            with suppress(FileNotFoundError):
                self._filesystem.delete_dir(self._staging_path)

    def add(self, rows: Shard) -> None:
        """Write whole meters, as one shard or several."""
        points = 0 if rows.curves is None else rows.curves.shape[1]
        for shard in rows.cut(rows_a_shard(points, rows.attributes.num_columns)):
            location = f"{self.staging}/{len(self._written):06}.arrow"
            self.adopt(WrittenShard.write(location, replace(shard, row_keys=None)))

    def adopt(self, shard: WrittenShard) -> None:
        """List a shard that was written directly into `staging`, by this process or another."""
        self._written.append(shard)

    def publish(self, schema: Schema, origin: dict[str, Any] | None = None) -> Dataset:
        if not self._written:
            raise InputError("There are no rows to make a dataset from.")
        dates = [day.isoformat() for shard in self._written for day in shard.date_range]
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "schema": asdict(schema),
            "energy_kwh": sum(shard.energy_kwh for shard in self._written),
            "dates": [min(dates, default=None), max(dates, default=None)],
            "shards": [
                {
                    "file": shard.file.location.removeprefix(f"{self.staging}/"),
                    "rows": shard.file.n_rows,
                    "meters": shard.file.n_meters,
                    "crc32": shard.file.checksum,
                }
                for shard in self._written
            ],
            "origin": origin or {},
        }
        with self._filesystem.open_output_stream(f"{self._staging_path}/{MANIFEST}") as stream:
            stream.write(json.dumps(manifest, indent=1).encode())
        self.move_into_place()
        return Dataset.open(self.location)

    def move_into_place(self) -> None:
        if self._opens_up:
            Path(self.staging).chmod(self._usual_mode)
        if self._staging_path != self._path:
            self._refuse_if_taken()
            self._filesystem.move(self._staging_path, self._path)
        self._published = True
