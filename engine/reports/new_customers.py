"""The load of new customers as a file."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path

from engine.analysis.own_dataset import is_own_dataset
from engine.analysis.privacy.policy import Privacy
from engine.apply.customers import Customers
from engine.apply.intervals import ClockIntervals
from engine.apply.matching import Matcher
from engine.apply.portfolio import Portfolio
from engine.apply.same_pattern import with_mean_curves
from engine.dataset import Dataset
from engine.errors import InputError, MissingOption
from engine.growth.compute import Compute, Runner
from engine.ingest import Mapping
from engine.progress import Progress, silent
from engine.reports.analyses.study import Study
from engine.reports.exporting import DEFAULT_PRIVACY, WrittenFile
from engine.reports.load_summary import summarise
from engine.reports.writers.rows import ROW_FORMATS, format_of, write_rows
from engine.settings import DEFAULT_MIN_METERS
from engine.tree import Tree
from engine.tree.profile_curves import check_seasons, terms_of

# About what a row of one customer and interval takes, besides the customer's name in a CSV.
BYTES_A_ROW = {"csv": 66, "parquet": 16}


def export_profiles(
    tree: Tree,
    customers: str | Path,
    out: str | Path,
    dataset: Dataset | None = None,
    *,
    weather: Sequence[str | Path] = (),
    year: int | None = None,
    first_date: date | None = None,
    last_date: date | None = None,
    warmer: float = 0.0,
    same_pattern: bool = False,
    energy: str | None = None,
    each: bool = False,
    mapping: Mapping | None = None,
    privacy: Privacy = DEFAULT_PRIVACY,
    compute: Compute | None = None,
    progress: Progress = silent,
    check_room: Callable[[int], None] = lambda n_bytes: None,
) -> WrittenFile:
    """The load of a table of new customers, together or `each`, as CSV or Parquet.

    `energy` is the column of annual kWh, and `dataset` is the tree's own. `same_pattern` accepts
    seasons that the tree does not know. `check_room` is told the file's size before it is written.
    """
    out, mapping = Path(out), mapping or Mapping()
    format = format_of(out, ROW_FORMATS)
    if tree.settings.uses_habits:
        raise InputError(
            "This tree places customers by their habits, and new ones have no readings to show "
            "them. Grow standard profiles, which need only what is known of a customer."
        )
    if tree.schema.step_minutes is None:
        raise InputError("The tree has no curves over time, so it cannot give dated profiles.")
    if bool(first_date) != bool(last_date) or (first_date and year):
        raise InputError("Give either a year, or both the first and the last date.")
    with Runner(compute) as runner:
        if dataset and not is_own_dataset(tree, dataset, runner):
            raise InputError("The dataset does not hold the curves that the tree was fitted to.")
        study = Study(tree=tree, dataset=dataset, runner=runner).protected(privacy)
        tree = study.profiled
        if same_pattern and not tree.has_profiles:
            tree = with_mean_curves(tree, study.data if dataset else None, runner)
    with _unless_same_pattern():
        terms = terms_of(tree)
    imported = dataset.origin.get("mapping", {}) if dataset else {}
    matcher = Matcher(tree, mapping.holidays or imported.get("holidays"), optional=terms.attributes)
    listed = Customers.read(matcher, customers, weather, energy, mapping)
    if first_date and last_date:
        intervals = ClockIntervals.between(first_date, last_date, tree.schema)
    else:
        intervals = ClockIntervals.of_year(
            listed.usual_year() if year is None else year, tree.schema
        )
    if not same_pattern:
        with _unless_same_pattern():
            check_seasons(terms, intervals.dates)
    if each:
        n_bytes = BYTES_A_ROW[format] * len(listed.names)
        n_bytes += int(listed.names.str.len_bytes().sum()) * (format == "csv")
        check_room(n_bytes * len(intervals.hours))
        _check_disk(out, n_bytes * len(intervals.hours))
    portfolio = Portfolio(matcher, listed, intervals, warmer, progress)
    total = portfolio.total()
    write_rows(portfolio.by_customer() if each else [portfolio.frame(total[None])], out)
    sizes, protected = abs(listed.annual_kwh), study.protection
    policy = replace(privacy, floor=max(privacy.floor, DEFAULT_MIN_METERS))
    is_small = bool(policy.objection(len(sizes), sizes.max() / (sizes.sum() or 1)))
    notes = protected.notes() + portfolio.notes()
    return WrittenFile(
        out, each or is_small or protected.customer_data, notes, summarise(portfolio, total)
    )


@contextmanager
def _unless_same_pattern() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = f"{error} The same pattern all year is used only if you ask for it."
        raise MissingOption(message, "same_pattern") from error


def _check_disk(out: Path, n_bytes: int) -> None:
    if out.parent.is_dir() and (free := shutil.disk_usage(out.parent).free) < n_bytes:
        raise InputError(
            f"The file would take about {n_bytes / 1e9:,.1f} GB, and the disk has "
            f"{free / 1e9:,.1f} GB free. Choose Parquet, fewer dates or the customers' sum."
        )
