"""The tables of dynamic prices that are kept with a tree."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from django.core.files.uploadedfile import UploadedFile

from engine.apply.price_table import read_prices
from engine.dataset.files import published
from engine.errors import InputError
from engine.reports import file_name
from webapp.accounts.models import User
from webapp.core.ownership import Role
from webapp.site.policy import check_storage
from webapp.trees.models import StoredTree
from webapp.trees.tree_view import TreeView

MOST_MB = 10


def price_tables(stored: StoredTree) -> dict[str, Path]:
    return {path.name: path for path in sorted((stored.folder / "prices").glob("[!.]*"))}


def add_price_table(user: User, view: TreeView, file: "UploadedFile[Any]") -> str:
    """Returns its name, which follows its content, so that kept bills never go stale."""
    stored, data = StoredTree.find(user, view.stored.pk, Role.EDITOR), view.data
    if not (data.first_date and data.last_date and data.schema.step_minutes):
        raise InputError("The curves have no dates or no times, which a table of prices needs.")
    if (file.size or 0) > MOST_MB * 2**20:
        raise InputError(f"A table of prices may have at most {MOST_MB} MB.")
    content, given = file.read(), Path(file.name or "prices.csv")
    check_storage(stored.owner, len(content))
    ending = "".join(filter(str.isalnum, given.suffix))[:8] or "csv"
    name = file_name(f"{given.stem[:40]} {hashlib.sha256(content).hexdigest()[:8]}", ending)
    dates = np.arange(np.datetime64(data.first_date), np.datetime64(data.last_date) + 1)
    with TemporaryDirectory() as scratch:
        Path(scratch, name).write_bytes(content)
        if np.isnan(read_prices(Path(scratch, name), view.tree, dates)).all():
            raise InputError(f"It has no price from {data.first_date} to {data.last_date}.")
    (stored.folder / "prices").mkdir(exist_ok=True)
    with published(stored.folder / "prices" / name) as aside:
        aside.write_bytes(content)
    return name
