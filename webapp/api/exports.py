from dataclasses import asdict
from datetime import date
from typing import Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from ninja import Field, File, Form, Router, Schema, Status, UploadedFile
from ninja.pagination import paginate
from pydantic import create_model

from engine.errors import InputError
from engine.ingest.mapping import DateOrder, DecimalMark
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import Display
from engine.reports.writers.sql import Dialect
from webapp.accounts.models import SignedInRequest
from webapp.api.common import Body, Count, Pages, ShortText, Thing
from webapp.datasets.models import StoredDataset
from webapp.exports import downloads
from webapp.exports.models import Export, ExportRequest
from webapp.exports.work import start_export
from webapp.jobs.models import State
from webapp.trees.models import StoredTree
from webapp.trees.price_tables import add_price_table
from webapp.trees.tree_view import TreeView

router = Router(tags=["Exports"])

REVISION = "By default the latest. 0 is the tree as it was fitted."
SIZE = "The number of segments. By default, that at which the revision was saved."
A_FILE = {"schema": {"type": "string", "format": "binary"}}
SENDS_A_FILE = {"responses": {200: {"description": "The file", "content": {"*/*": A_FILE}}}}


class TreeIn(Body):
    revision: Count | None = Field(None, description=REVISION)
    size: Count | None = Field(None, description=SIZE)


class ExportIn(TreeIn):
    format: Literal["html", "pdf", "xlsx", "csv", "sql", "json", "svg", "png"]
    dialect: Dialect = "standard"
    chart: ShortText = Field("tree", description="For SVG and PNG. A wrong name gets the list.")
    table: Literal["curves", "coefficients", "months"] = Field("curves", description="For CSV.")
    date_column: ShortText | None = Field(None, description="SQL works the calendar out from it.")
    compare: UUID | None = Field(None, description="A dataset whose drift the report shows.")


class AnalysisIn(TreeIn):
    format: Literal["json", "csv", "html", "pdf", "svg", "png"] = Field(
        "json", description="CSV: each meter’s."
    )
    chart: ShortText = Field("", description="For SVG and PNG. A wrong name gets the list.")
    unit: Literal["shape", "kw"] = "shape"
    parameters: Any = None


class ApplyIn(Schema):
    format: Literal["csv", "parquet"] = "csv"
    revision: Count | None = Field(None, description=REVISION)
    size: Count | None = Field(None, description=SIZE)
    meter: ShortText | None = Field(None, description="The table's column of ids.")
    dates: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: ShortText | None = Field(None, description="Of text that is not UTF-8: cp1250.")
    holidays: ShortText | None = Field(None, description="A country, such as FR or GB-SCT.")

    def mapping(self) -> dict[str, Any]:
        options = {"meter", "dates", "decimal", "encoding", "holidays"}
        return self.model_dump(include=options, exclude_none=True)


class SegmentsIn(ApplyIn):
    dataset: UUID | None = Field(None, description="Without this or a table, the tree's own.")
    per_meter: bool = Field(False, description="One row for each meter.")
    numbers: bool = Field(False, description="Add each segment's number, 1 to n, to its id.")


class ProfilesIn(ApplyIn):
    year: int | None = Field(
        None, ge=1900, le=2200, description="By default that of the weather, or else this year."
    )
    first_date: date | None = Field(None, description="With `last_date`, in place of a year.")
    last_date: date | None = None
    warmer: float = Field(0, ge=-50, le=50, description="Degrees to add, after sizing.")
    same_pattern: bool = Field(False, description="Accept seasons that the tree does not know.")
    energy: ShortText | None = Field(None, description="The column of annual kWh.")
    each: bool = Field(False, description="Each customer, not their sum. This is customer data.")


class ExportOut(Thing):
    tree: UUID = Field(alias="tree_id")
    revision: int
    size: int
    state: State
    job: UUID | None = Field(alias="job_id", description="None if it was made at once.")
    error: str = Field("", alias="job.error")
    customer_data: bool
    notes: list[str] = Field(description="Splits that privacy folded, and levels that were new.")


def _view(request: SignedInRequest, id: UUID, asked: TreeIn | ApplyIn) -> TreeView:
    return TreeView.of(StoredTree.find(request.user, id), asked.revision, asked.size)


def _refuse_unread(request: SignedInRequest, asked: ApplyIn, *files: str) -> None:
    """Every field of a form has a default, so what is sent in another way would pass unnoticed."""
    is_form = request.content_type in ("multipart/form-data", "application/x-www-form-urlencoded")
    if not is_form and request.META.get("CONTENT_LENGTH") not in (None, "", "0"):
        raise InputError(f"Send the options as form fields, not as {request.content_type}.")
    sent = {*request.POST, *request.FILES}
    if unknown := sorted(sent - {*type(asked).model_fields, *files}):
        raise InputError(f"There is no form field {unknown[0][:100]!r}.")


def _dataset(request: SignedInRequest, id: UUID | None) -> StoredDataset | None:
    return StoredDataset.find(request.user, id) if id else None


@router.post("/trees/{uuid:id}/exports", response={201: ExportOut})
def export_tree(request: SignedInRequest, id: UUID, asked: ExportIn) -> Status[Export]:
    """A report, the profiles, SQL rules, the tree's JSON or one chart."""
    options = asked.model_dump(include={"dialect", "date_column", "chart", "table"})
    view, wanted = _view(request, id, asked), ExportRequest("tree", asked.format, **options)
    return Status(201, start_export(request.user, view, wanted, _dataset(request, asked.compare)))


@router.post("/trees/{uuid:id}/segments", response={201: ExportOut})
def assign_segments(
    request: SignedInRequest,
    id: UUID,
    asked: Form[SegmentsIn],
    table: File[UploadedFile | None] = None,
) -> Status[Export]:
    """The segment of each row of a dataset or a table. This is customer data."""
    view, dataset = _view(request, id, asked), _dataset(request, asked.dataset)
    _refuse_unread(request, asked, "table")
    options = asked.model_dump(include={"per_meter", "numbers"})
    wanted = ExportRequest("segments", asked.format, mapping=asked.mapping(), **options)
    return Status(201, start_export(request.user, view, wanted, dataset, [table] if table else []))


@router.post("/trees/{uuid:id}/profiles", response={201: ExportOut})
def make_profiles(
    request: SignedInRequest,
    id: UUID,
    asked: Form[ProfilesIn],
    customers: File[UploadedFile],
    weather: File[list[UploadedFile] | None] = None,
) -> Status[Export]:
    """A year of dated load for new customers, which adds up to their annual kWh."""
    view = _view(request, id, asked)
    _refuse_unread(request, asked, "customers", "weather")
    options = asked.model_dump(mode="json", exclude=set(ApplyIn.model_fields))
    wanted = ExportRequest("profiles", asked.format, mapping=asked.mapping(), **options)
    tables = [customers, *(weather or ())]
    return Status(201, start_export(request.user, view, wanted, None, tables))


@router.post("/trees/{uuid:id}/prices", response={201: dict[str, str]}, tags=["Analyses"])
def add_prices(
    request: SignedInRequest, id: UUID, file: File[UploadedFile]
) -> Status[dict[str, str]]:
    """Keep a table of dynamic prices with the tree. A tariff names it by the `table` returned."""
    return Status(
        201,
        {
            "table": add_price_table(
                request.user, _view(request, id, TreeIn(revision=None, size=None)), file
            )
        },
    )


def _add_analysis_route(kind: type[Analysis[Any]]) -> None:
    def analyse(request: SignedInRequest, id: UUID, asked: AnalysisIn) -> Status[Export]:
        wanted = ExportRequest(
            "analysis",
            asked.format,
            chart=asked.chart,
            analysis=kind.name,
            parameters=asdict(asked.parameters),
            display=Display(asked.unit),
        )
        return Status(201, start_export(request.user, _view(request, id, asked), wanted))

    # Each route's body has that analysis's own parameters, so that the schema describes them.
    parameters = (kind, Field(default_factory=kind))
    body = create_model(f"{kind.__name__}In", __base__=AnalysisIn, parameters=parameters)
    analyse.__annotations__["asked"] = body
    analyse.__name__, analyse.__doc__ = f"analyse_{kind.name}", kind.__doc__
    router.post(
        f"/trees/{{uuid:id}}/analyses/{kind.name}", response={201: ExportOut}, tags=["Analyses"]
    )(analyse)


for each in ANALYSES.values():
    _add_analysis_route(each)


@router.get("/exports", response=list[ExportOut])
@paginate(Pages)
def list_exports(request: SignedInRequest) -> QuerySet[Export]:
    return Export.visible_to(request.user).select_related("owner", "job")


@router.get("/exports/{uuid:id}", response=ExportOut)
def get_export(request: SignedInRequest, id: UUID) -> Export:
    return Export.find(request.user, id)


@router.delete("/exports/{uuid:id}", response={204: None})
def delete_export(request: SignedInRequest, id: UUID) -> None:
    Export.find(request.user, id).delete()


@router.get("/exports/{uuid:id}/file", openapi_extra=SENDS_A_FILE)
def download_export(request: SignedInRequest, id: UUID) -> FileResponse:
    """Once its state is `done`. Each download is logged."""
    return downloads.download(request, Export.find(request.user, id))
