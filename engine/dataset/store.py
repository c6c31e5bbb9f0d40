"""Open and write dataset folders."""

import json
import os
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pyarrow import fs

from engine.dataset import files
from engine.dataset.documents import from_plain, reading
from engine.dataset.schema import Schema
from engine.dataset.shard import Shard, ShardFile, write_shard
from engine.dataset.sharing import POOL, remove_unused, shared
from engine.dataset.slabs import Slab, StoredFile
from engine.dataset.storage import Storage, StoredShard
from engine.errors import InputError

FORMAT = "loadtree-dataset"
VERSION = 2
MANIFEST = "manifest.json"
DEFAULT_SHARD_BYTES = 32 * 2**20
COPIES_AT_ONCE = 8


def rows_a_shard(points: int, n_attributes: int, usual_bytes: int = DEFAULT_SHARD_BYTES) -> int:
    shard_bytes = int(os.environ.get("LOADTREE_SHARD_BYTES", usual_bytes))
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
    # All its files, for making the next version. Passes need only `shards`.
    storage: Storage = field(default_factory=Storage, repr=False)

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
            if (checksum := manifest.pop("crc32", None)) not in (None, _checksum(manifest)):
                raise ValueError(f"its checksum is not {checksum}")
            storage = Storage.of_manifest(manifest, folder)
            first, last = (day and date.fromisoformat(day) for day in manifest["dates"])
            schema, energy = from_plain(Schema, manifest["schema"]), manifest["energy_kwh"]
            origin = manifest["origin"]
            return cls(folder, schema, storage.sources(), energy, first, last, origin, storage)


def _checksum(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest).encode())


def tidy(parent: str | Path) -> tuple[int, int]:
    """Delete the shared files that no dataset in the folder uses. Returns their number and size."""
    parent = files.absolute(parent)
    if not files.is_folder(parent):
        raise InputError(f"{parent} is not a folder.")
    folders = {name.rpartition("/")[0] for name in files.list_files(parent)} - {POOL}
    datasets = (
        Dataset.open(f"{parent}/{folder}")
        for folder in folders
        if folder and "/" not in folder and files.info(f"{parent}/{folder}/{MANIFEST}").is_file
    )
    used = {file.location for dataset in datasets for file in dataset.storage.files()}
    return remove_unused(parent, used)


@dataclass(frozen=True)
class WrittenShard:
    """A shard's file, and what the manifest needs to know of its rows."""

    stored: StoredShard
    energy_kwh: float
    date_range: tuple[date, ...]

    @classmethod
    def write(cls, location: str, shard: Shard, first_bucket: int = 0) -> "WrittenShard":
        """Any process may write a shard; `DatasetWriter.adopt` makes it part of a dataset."""
        if shard.curves is not None:
            shard = replace(shard, curves=shard.curves.astype(np.float32, copy=False))
        energy = 0.0 if shard.energy_kwh is None else float(np.nansum(shard.energy_kwh))
        dates = () if shard.dates is None else (shard.dates.min().item(), shard.dates.max().item())
        n_meters = write_shard(location, shard).n_meters
        file = StoredFile(location, files.checksum_of(location), files.info(location).size)
        return cls(StoredShard(Slab(file, first_bucket), shard.n_rows, n_meters), energy, dates)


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

    def keep(self, name: str, content: bytes, earlier: StoredFile | None = None) -> StoredFile:
        """Write a file of this name, unless the earlier version's is the same and can be linked."""
        may_link = (
            earlier and earlier.n_bytes == len(content) and not files.is_remote(self.location)
        )
        if earlier and may_link and earlier.content() == content:
            return earlier
        return StoredFile.write(f"{self.staging}/{name}", content)

    def publish(self, schema: Schema, origin: dict[str, Any] | None = None) -> Dataset:
        """Publish the shards that were added."""
        days = [day for shard in self._written for day in shard.date_range]
        dataset = Dataset(
            *(self.location, schema, (), sum(shard.energy_kwh for shard in self._written)),
            *(min(days, default=None), max(days, default=None), origin or {}),
            storage=Storage(tuple(shard.stored for shard in self._written)),
        )
        return self.publish_like(dataset)

    def publish_like(self, dataset: Dataset) -> Dataset:
        """Publish a dataset whose files are in `staging`, or are those of an earlier version."""
        if not dataset.storage.n_rows:
            raise InputError("There are no rows to make a dataset from.")
        places = self._gather(dataset.storage)

        def entry(listed: StoredFile) -> dict[str, Any]:
            file = places[listed]
            folder, _, name = file.location.rpartition("/")
            name = name if folder == self.staging else f"../{POOL}/{name}"
            return {"file": name, "bytes": file.n_bytes, "crc32": file.checksum}

        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "schema": asdict(dataset.schema),
            "energy_kwh": dataset.energy_kwh,
            "dates": [day and day.isoformat() for day in (dataset.first_date, dataset.last_date)],
            **dataset.storage.listed(entry),
            "origin": dataset.origin,
        }
        with self._filesystem.open_output_stream(f"{self._staging_path}/{MANIFEST}") as stream:
            stream.write(json.dumps(manifest | {"crc32": _checksum(manifest)}).encode())
        self.move_into_place()
        return Dataset.open(self.location)

    def _gather(self, storage: Storage) -> dict[StoredFile, StoredFile]:
        """Share the files of earlier versions, and delete those here that were merged away."""
        listed = list(dict.fromkeys(storage.files()))
        share = partial(shared, folder=self.staging)
        if files.is_remote(self.location):
            with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
                places = dict(zip(listed, pool.map(share, listed), strict=True))
        else:
            places = {file: share(file) for file in listed}
        used = {file.location.rpartition("/")[2] for file in places.values()}
        for each in self._filesystem.get_file_info(fs.FileSelector(self._staging_path)):
            if each.extension == "arrow" and each.base_name not in used:
                self._filesystem.delete_file(each.path)
        return places

    def move_into_place(self) -> None:
        if self._opens_up:
            Path(self.staging).chmod(self._usual_mode)
        if self._staging_path != self._path:
            self._refuse_if_taken()
            self._filesystem.move(self._staging_path, self._path)
        self._published = True
