"""The tables of an upload, in the groups that the import page shows and takes choices for."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby

from engine.ingest import FileDescription, FileScope, Mapping, Proposal

# Of a run of columns with one role, such as a day's slots, only so many are shown at first.
RUN_SHOWN = 3
GROUPS_SHOWN = 6
COLUMNS_SHOWN, ALL_COLUMNS_SHOWN = 60, 2000


def short_key(*parts: object) -> str:
    """Part of a field's name, which stays the same when other tables or questions come and go."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


@dataclass
class TableGroup:
    """Tables with one header and the same choices. The last of them stands for all."""

    scope: FileScope
    is_new: bool
    tables: list[FileDescription] = field(default_factory=list)

    @property
    def key(self) -> str:
        return short_key(self.scope)

    @property
    def shown(self) -> FileDescription:
        return self.tables[-1]

    @property
    def has_readings(self) -> bool:
        return self.shown.holds == "readings"

    def positions(self, everything: bool) -> list[int]:
        """The columns to show."""
        table = self.shown
        if everything or len(table.columns) <= 4 * RUN_SHOWN:
            return list(range(min(len(table.columns), ALL_COLUMNS_SHOWN)))
        runs = groupby(range(len(table.columns)), lambda at: table.roles[at].role)
        kept = []
        for role, positions in runs:
            run = list(positions)
            is_long = role not in ("attribute", None) and len(run) > 2 * RUN_SHOWN
            kept += run[:RUN_SHOWN] if is_long else run
        return kept[:COLUMNS_SHOWN]


def first_groups(groups: list[TableGroup]) -> list[TableGroup]:
    """A few of readings and a few of the others, since every file may have its own header."""
    readings = [group.scope for group in groups if group.has_readings][:GROUPS_SHOWN]
    others = [group.scope for group in groups if not group.has_readings][:GROUPS_SHOWN]
    return [group for group in groups if group.scope in readings + others]


def group_tables(
    proposal: Proposal, mapping: Mapping, new_files: Collection[str]
) -> list[TableGroup]:
    """Files that a new version adds come first, apart from the earlier ones that they are like."""
    tables = (*proposal.files, *proposal.attribute_files)
    old_headers = {table.header for table in tables if table.file not in new_files}
    groups: dict[FileScope, TableGroup] = {}
    for table in tables:
        is_new = table.file in new_files
        apart = tuple(new_files) if is_new and table.header in old_headers else ()
        scopes = [own.scope for own in mapping.by_file if own.scope.header and own.scope.files]
        covering = [scope for scope in scopes if scope.covers(table.name, table.header)]
        scope = covering[-1] if covering else FileScope(table.header, apart)
        groups.setdefault(scope, TableGroup(scope, is_new)).tables.append(table)
    return sorted(groups.values(), key=lambda group: not group.is_new)
