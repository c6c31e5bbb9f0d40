"""Everything that leaves the application as a file. Privacy is applied here, first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from engine.analysis.privacy.policy import Privacy, protect
from engine.apply.assign import Assignment
from engine.apply.customers import Customers
from engine.apply.matching import Matcher
from engine.apply.parts import read_parts, write_parts
from engine.apply.portfolio import Portfolio, Year, unit_profiles
from engine.dataset import Dataset
from engine.dataset.files import published
from engine.errors import InputError
from engine.growth.compute import Compute, Runner
from engine.ingest import Mapping
from engine.progress import Progress, silent
from engine.reports.document import Chart, Report
from engine.reports.findings import gather, own_data
from engine.reports.sections.summary import describe_report
from engine.reports.writers.excel import report_workbook
from engine.reports.writers.html import report_html
from engine.reports.writers.pdf import report_pdf, svg_to_png
from engine.reports.writers.rows import ROW_FORMATS, format_of, write_rows
from engine.reports.writers.sql import Dialect, case_expression, sql_notes
from engine.reports.writers.svg_chart import figure_svg
from engine.reports.writers.svg_tree import tree_svg
from engine.settings import DEFAULT_MIN_METERS
from engine.tree import Tree
from engine.tree.storage import save_tree

PICTURE_FORMATS = ("svg", "png")
FORMATS = ("html", "pdf", "xlsx", "csv", "sql", "json", *PICTURE_FORMATS)
DEFAULT_PRIVACY = Privacy()


@dataclass(frozen=True)
class Export:
    path: Path
    # It describes single customers, so it needs the permission for that.
    customer_data: bool
    # Sentences for the user: splits that were folded, levels that were new.
    notes: list[str]


def export_tree(
    tree: Tree,
    out: str | Path,
    dataset: Dataset | None = None,
    *,
    privacy: Privacy = DEFAULT_PRIVACY,
    title: str = "Load segments",
    other: Dataset | None = None,
    dialect: Dialect = "standard",
    chart: str = "tree",
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Export:
    """In the one of FORMATS that the name of `out` ends in.

    The tree's own dataset adds bands, peaks and a summary of the data; any other, how it differs.
    `chart` names the one that an SVG or PNG shows.
    """
    out = Path(out)
    format = format_of(out, FORMATS)
    with Runner(compute, progress) as runner:
        if format in ("sql", "json"):
            data = own_data(tree, dataset, runner)
            protected = protect(tree, privacy, data, runner, with_curves=format == "json")
        else:
            findings = gather(tree, [each for each in (dataset, other) if each], privacy, runner)
            protected = findings.protected
    progress("Writing the file", 0.9)
    if format == "json":
        save_tree(protected.tree, out)
    elif format == "sql":
        _write(out, case_expression(protected.tree, dialect))
    else:
        _write_report(describe_report(findings, title), out, format, chart)
    notes = protected.notes() + (sql_notes(protected.tree) if format == "sql" else [])
    return Export(out, protected.customer_data, notes)


def export_figure(figure: dict[str, Any], out: str | Path, title: str = "") -> None:
    """A Plotly figure as SVG or PNG. Privacy is the business of whoever made the figure."""
    _write_picture(figure_svg(figure, title=title), Path(out))


def export_segments(
    tree: Tree,
    source: Dataset | str | Path,
    out: str | Path,
    mapping: Mapping | None = None,
    progress: Progress = silent,
    compute: Compute | None = None,
) -> Export:
    """The segment of each row of a dataset or a table, as CSV or Parquet."""
    if compute and not compute.backend.shares_memory:
        if not isinstance(source, Dataset):
            raise InputError("Spark assigns the rows of datasets. Import the table first.")
        format_of(Path(out), ROW_FORMATS)
        with Runner(compute, progress) as runner:
            runner.reachable(source.shards)
            counts = write_parts(tree, source, mapping or Mapping(), runner.scratch(), runner)
            write_rows(read_parts(runner.scratch(), len(source.shards)), Path(out))
        return Export(Path(out), source.schema.personal, counts.notes())
    assignment = Assignment(tree, source, mapping or Mapping())
    write_rows(assignment.frames(progress), Path(out))
    is_personal = source.schema.personal if isinstance(source, Dataset) else True
    return Export(Path(out), is_personal, assignment.notes())


def export_profiles(
    tree: Tree,
    customers: str | Path,
    out: str | Path,
    dataset: Dataset | None = None,
    *,
    weather: Sequence[str | Path] = (),
    year: int | None = None,
    energy: str | None = None,
    each: bool = False,
    mapping: Mapping | None = None,
    privacy: Privacy = DEFAULT_PRIVACY,
    progress: Progress = silent,
) -> Export:
    """A year's load of a table of new customers, together or `each`, as CSV or Parquet.

    `energy` is the column of annual kWh. `dataset` is the tree's own.
    """
    out, mapping = Path(out), mapping or Mapping()
    format_of(out, ROW_FORMATS)
    if tree.schema.step_minutes is None:
        raise InputError("The tree has no curves over time, so it cannot give dated profiles.")
    with Runner() as runner:
        data = own_data(tree, dataset, runner)
        if dataset and not data:
            raise InputError("The dataset does not hold the curves that the tree was fitted to.")
        protected = protect(tree, privacy, data, runner)
        data = data and replace(data, tree=replace(protected.tree, settings=tree.settings))
        profiles = unit_profiles(protected.tree, data, runner)
    imported = dataset.origin.get("mapping", {}) if dataset else {}
    matcher = Matcher(protected.tree, mapping.holidays or imported.get("holidays"))
    listed = Customers.read(matcher, customers, weather, energy, mapping)
    calendar = Year.of(listed.usual_year() if year is None else year, tree.schema)
    portfolio = Portfolio(matcher, listed, calendar, profiles, progress)
    write_rows(portfolio.by_customer() if each else [portfolio.total()], out)
    sizes = abs(listed.annual_kwh)
    policy = replace(privacy, floor=max(privacy.floor, DEFAULT_MIN_METERS))
    is_small = not policy.permits(len(sizes), sizes.max() / (sizes.sum() or 1))
    notes = protected.notes() + matcher.counts.notes()
    return Export(out, each or is_small or protected.customer_data, notes)


def _write_report(report: Report, out: Path, format: str, chart: str) -> None:
    if format == "csv":
        table = report.profiles
        frame = pl.DataFrame(
            table.rows, list(table.columns), orient="row", infer_schema_length=None
        )
        write_rows([frame.fill_nan(None)], out)
    elif format in PICTURE_FORMATS:
        _write_picture(_picture(report, chart), out)
    elif format == "html":
        _write(out, report_html(report))
    else:
        _write(out, report_pdf(report) if format == "pdf" else report_workbook(report))


def _picture(report: Report, name: str) -> str:
    pictures = report.pictures()
    if name not in pictures:
        raise InputError(f"There is no chart {name!r}. Choose from: {', '.join(pictures)}.")
    found = pictures[name]
    if isinstance(found, Chart):
        return figure_svg(found.figure, title=found.title)
    return tree_svg(found.root)


def _write_picture(drawing: str, out: Path) -> None:
    _write(out, drawing if format_of(out, PICTURE_FORMATS) == "svg" else svg_to_png(drawing))


def _write(out: Path, content: str | bytes) -> None:
    with published(out) as aside:
        aside.write_bytes(content.encode() if isinstance(content, str) else content)
