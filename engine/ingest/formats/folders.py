"""Folders of files as Spark and data warehouses write them."""

import re
from urllib.parse import unquote

from engine.dataset import files

# Hidden files, markers such as `_SUCCESS`, unfinished output, and what describes the data.
_NOT_DATA = re.compile(
    r"(?i)(^|/)(\.|_[^=/]*/|_(success|(common_)?metadata$|committed_|started_)|readme|licen[cs]e)"
    r"|\.(crc|md|json|ya?ml|html?|pdf)$"
)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def data_files(folder: str) -> dict[str, int]:
    """Return the size of each data file, by its path within the folder."""
    found = files.list_files(folder)
    return {name: size for name, size in found.items() if not _NOT_DATA.search(name)}


def constants(member: str) -> tuple[tuple[str, str], ...]:
    """A table that is partitioned by a column keeps it only in the names of its folders."""
    parts = (folder.partition("=") for folder in member.split("/")[:-1])
    return tuple(
        (unquote(name), "" if value == _NO_VALUE else unquote(value))
        for name, equals, value in parts
        if name and equals
    )
