"""Folders of files as Spark and data warehouses write them."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import unquote

from engine.dataset import files
from engine.errors import InputError
from engine.ingest.formats.delta import current_files

# Hidden files, markers such as `_SUCCESS`, unfinished output, and what describes the data.
_NOT_DATA = re.compile(
    r"(?i)(^|/)(\.|_[^=/]*/|_(success|(common_)?metadata$|committed_|started_)|readme|licen[cs]e)"
    r"|\.(crc|md|json|ya?ml|html?|pdf)$"
)
# These table formats leave deleted and replaced rows in the folder, and only their logs tell which.
_LOGS = {
    "Delta": re.compile(r"(.*/|)_delta_log/"),
    "Iceberg": re.compile(r"(.*/|)metadata/[^/]*\.metadata\.json(\.gz)?$"),
    "Hudi": re.compile(r"(.*/|)\.hoodie/"),
}
DELTA_LOG = "_delta_log"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def data_files(folder: str, by_table: bool = False) -> dict[str, int]:
    """Return the size of each data file, by its path within the folder.

    With `by_table`, a Delta table whose files need its log is one entry, which ends in DELTA_LOG.
    """
    found = files.list_files(folder)
    sizes = {name: size for name, size in found.items() if not _NOT_DATA.search(name)}
    for prefix, kind in _logged_tables(found).items():
        name = str(PurePosixPath(PurePosixPath(folder).name, prefix))
        if kind != "Delta":
            raise InputError(
                f"{name} is an Apache {kind} table, whose files still hold deleted and replaced "
                "rows. Export the table as plain Parquet, or as Delta."
            )
        paths, stand_alone = current_files(f"{folder}/{prefix}", name)
        current = [prefix + path for path in paths]
        if lacking := [path for path in current if path not in found]:
            raise InputError(f"{name} lacks {lacking[0]}, which its Delta log lists.")
        sizes = {path: size for path, size in sizes.items() if not path.startswith(prefix)}
        own = {path: found[path] for path in current}
        sizes |= {prefix + DELTA_LOG: sum(own.values())} if by_table and not stand_alone else own
    return dict(sorted(sizes.items()))


def refuse_packed_tables(archive: str, members: Iterable[str]) -> None:
    for kind in _logged_tables(members).values():
        remedy = "Unpack it, and import the folder" if kind == "Delta" else "Export it as Parquet"
        raise InputError(f"{archive} holds a table in the {kind} format. {remedy}.")


def _logged_tables(paths: Iterable[str]) -> dict[str, str]:
    """Find the format of each table, by its folder. A Delta table may have other logs too."""
    paths = list(paths)
    logs = reversed(_LOGS.items())
    return {found[1]: kind for kind, log in logs for found in map(log.match, paths) if found}


def constants(member: str) -> tuple[tuple[str, str], ...]:
    """A table that is partitioned by a column keeps it only in the names of its folders."""
    parts = (folder.partition("=") for folder in member.split("/")[:-1])
    return tuple(
        (unquote(name), "" if value == _NO_VALUE else unquote(value))
        for name, equals, value in parts
        if name and equals
    )
