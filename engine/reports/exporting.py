"""Everything that leaves the application as a file. Privacy is applied here, first."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from engine.analysis.own_dataset import is_own_dataset
from engine.analysis.privacy.policy import Privacy
from engine.apply.assign import Assignment
from engine.apply.parts import read_parts, write_parts
from engine.dataset import Dataset
from engine.dataset.files import published
from engine.errors import InputError
from engine.growth.compute import Compute, Runner
from engine.ingest import Mapping
from engine.progress import Progress, silent
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.document import Block, Chart, pictures
from engine.reports.load_summary import LoadSummary
from engine.reports.sections.handover import coefficients_table, months_table
from engine.reports.sections.segments import profiles_table
from engine.reports.sections.summary import analysis_report, describe_report, tree_section
from engine.reports.writers.excel import report_workbook
from engine.reports.writers.html import report_html
from engine.reports.writers.pdf import report_pdf, svg_to_png
from engine.reports.writers.rows import ROW_FORMATS, format_of, write_rows
from engine.reports.writers.sql import Dialect, SqlOptions, case_expression, sql_notes
from engine.reports.writers.svg_chart import figure_svg
from engine.reports.writers.svg_tree import tree_svg
from engine.settings import check_choice
from engine.tree import Tree
from engine.tree.storage import save_tree

PICTURE_FORMATS = ("svg", "png")
FORMATS = ("html", "pdf", "xlsx", "csv", "sql", "json", *PICTURE_FORMATS)
ANALYSIS_FORMATS = ("json", "csv", "html", "pdf", *PICTURE_FORMATS)
DEFAULT_PRIVACY = Privacy()
STANDARD_SQL = SqlOptions()
TABLES = {"curves": profiles_table, "coefficients": coefficients_table, "months": months_table}


@dataclass(frozen=True)
class WrittenFile:
    path: Path
    # Whether it describes single customers, and so needs the permission for that.
    customer_data: bool
    # Sentences for the user: splits that were folded, levels that were new.
    notes: list[str]
    # For the load of new customers.
    summary: LoadSummary | None = None


def export_tree(
    tree: Tree,
    out: str | Path,
    dataset: Dataset | None = None,
    *,
    privacy: Privacy = DEFAULT_PRIVACY,
    title: str = "Load segments",
    other: Dataset | None = None,
    dialect: Dialect = "standard",
    date_column: str | None = None,
    holidays: str | None = None,
    chart: str = "tree",
    table: str = "curves",
    compute: Compute | None = None,
    progress: Progress = silent,
) -> WrittenFile:
    """Write the tree in the one of FORMATS that the name of `out` ends in.

    The tree's own dataset adds bands, peaks and a summary of the data; any other, how it differs.
    `chart` names the one that an SVG or PNG shows, and `table` the one of TABLES that a CSV holds.
    SQL takes the calendar from `date_column`, with the `holidays` of a country or of the dataset.
    """
    format = format_of(Path(out), FORMATS)
    with Runner(compute, progress) as runner:
        given = [each for each in (dataset, other) if each]
        own = next((each for each in given if is_own_dataset(tree, each, runner)), None)
        others = {each.location: each for each in given if each is not own}
        study = Study(tree=tree, dataset=own, runner=runner, others=others)
        protected = study.protected(privacy, with_curves=format != "sql")
        imported = own.origin.get("mapping", {}) if own else {}
        sql = SqlOptions(dialect, date_column, holidays or imported.get("holidays"))
        return write_tree(protected, Path(out), title, [*others, ""][0], sql, chart, table=table)


def write_tree(
    study: ProtectedStudy,
    out: Path,
    title: str,
    other: str = "",
    sql: SqlOptions = STANDARD_SQL,
    chart: str = "tree",
    revision: int | None = None,
    table: str = "curves",
) -> WrittenFile:
    """As `export_tree`, for a tree that has been protected already and may be a stored one."""
    format, notes = format_of(out, FORMATS), study.protection.notes()
    if format in ("json", "xlsx") and not study.tree.predicts_classes:
        # Both hold the profiles. Each analysis that needs them would otherwise fit its own.
        study = replace(study, tree=study.profiled)
    if format == "json":
        save_tree(study.tree, out)
    elif format == "sql":
        _write(out, case_expression(study.tree, sql))
        notes += sql_notes(study.tree)
    elif format == "csv":
        check_choice("table", table, tuple(TABLES))
        columns = {column.title: column.values for column in TABLES[table](study).columns}
        write_rows([pl.DataFrame(columns).fill_nan(None)], out)
    elif format in PICTURE_FORMATS and chart == "tree":
        # The drawing needs none of the passes over the dataset that the whole report makes.
        write_picture(tree_section(study).blocks, chart, out)
    else:
        report = describe_report(study, title, other, revision)
        study.runner.progress("Writing the file", 0.5)
        if format in PICTURE_FORMATS:
            write_picture(report.blocks, chart, out)
        elif format == "html":
            _write(out, report_html(report))
        else:
            _write(out, report_pdf(report) if format == "pdf" else report_workbook(report))
    return WrittenFile(out, study.protection.customer_data, notes)


def export_analysis(
    study: Study, analysis: Analysis[Any], out: Path, privacy: Privacy, chart: str = ""
) -> WrittenFile:
    """The analysis's result as JSON, its meters as CSV, a report, or a chart as SVG or PNG."""
    format, notes = format_of(out, ANALYSIS_FORMATS), list[str]()
    analysis.check(study)
    customer_data, remark = study.own_dataset.schema.personal, ""
    if format == "csv":
        if not analysis.lists_meters():
            raise InputError(f"The analysis {analysis.name!r} has no row for each meter.")
        write_rows(analysis.each_meter(study), out)
        return WrittenFile(out, customer_data, notes)
    if analysis.can_be_protected():
        study = study.protected(privacy)
        customer_data, notes = study.protection.customer_data, study.protection.notes()
        remark = " (some splits are folded for privacy)" * bool(study.protection.n_folded)
    result = study.result(analysis)
    if format == "json":
        _write(out, analysis.to_json(result))
    elif format in ("html", "pdf"):
        report = analysis_report(study, analysis, notes)
        _write(out, report_html(report) if format == "html" else report_pdf(report))
    else:
        write_picture(analysis.blocks(result, study), chart, out, remark)
    return WrittenFile(out, customer_data, notes)


def export_figure(figure: dict[str, Any], out: str | Path, title: str = "") -> None:
    """A Plotly figure as SVG or PNG. Privacy is the business of whoever made the figure."""
    _write_drawing(figure_svg(figure, title=title), Path(out))


def export_segments(
    tree: Tree,
    source: Dataset | str | Path,
    out: str | Path,
    mapping: Mapping | None = None,
    progress: Progress = silent,
    compute: Compute | None = None,
    *,
    per_meter: bool = False,
    numbers: bool = False,
    habits: bool = False,
) -> WrittenFile:
    """The segment of each row of a dataset or a table, or of each meter, as CSV or Parquet.

    `numbers` adds each segment's number, 1 to n as in reports, to its id, and `habits` the
    columns that the rules of a tree on habits need.
    """
    assignment = Assignment(tree, source, mapping or Mapping(), per_meter, numbers, habits)
    if compute and not compute.backend.shares_memory:
        if not isinstance(source, Dataset):
            raise InputError("Spark assigns the rows of datasets. Import the table first.")
        format_of(Path(out), ROW_FORMATS)
        with Runner(compute, progress) as runner:
            runner.reachable(source.shards)
            counts = write_parts(assignment, runner.scratch(), runner)
            write_rows(read_parts(runner.scratch(), len(source.shards)), Path(out))
        return WrittenFile(Path(out), source.schema.personal, counts.notes())
    write_rows(assignment.frames(progress), Path(out))
    is_personal = source.schema.personal if isinstance(source, Dataset) else True
    return WrittenFile(Path(out), is_personal, assignment.notes())


def write_picture(blocks: Iterable[Block], name: str, out: Path, remark: str = "") -> None:
    """Write the chart of this name, with `remark` after its title."""
    offered = pictures(blocks)
    if name not in offered:
        raise InputError(
            f"There is no chart {name!r}. Choose from: {', '.join(offered) or 'none'}."
        )
    found = offered[name]
    if isinstance(found, Chart):
        _write_drawing(figure_svg(found.figure, title=found.title + remark), out)
    else:
        _write_drawing(tree_svg(found.root), out)


def _write_drawing(drawing: str, out: Path) -> None:
    _write(out, drawing if format_of(out, PICTURE_FORMATS) == "svg" else svg_to_png(drawing))


def _write(out: Path, content: str | bytes) -> None:
    with published(out) as aside:
        aside.write_bytes(content.encode() if isinstance(content, str) else content)
