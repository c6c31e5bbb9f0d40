"""The one way by which a file leaves, so that each is checked and logged."""

from pathlib import Path
from typing import Any

from django.http import FileResponse

from engine.errors import InputError
from webapp.accounts.models import SignedInRequest
from webapp.datasets.access import require_customer_data
from webapp.exports.models import Download, Export
from webapp.exports.writing import privacy_of

CONTENT_TYPES = {
    ".csv": "text/csv; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".sql": "text/plain; charset=utf-8",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def download(request: SignedInRequest, export: Export) -> FileResponse:
    """Hand over a finished export, if all that allowed it still holds."""
    if not export.ready:
        raise InputError("The file has not been made. Its job says how far it is.")
    if export.customer_data:
        require_customer_data(request.user, export.source)
    now = privacy_of(export)
    if now.floor > export.floor or now.cap < (export.max_share or 1):
        raise InputError("The privacy rules have become stricter since then. Export it again.")
    if not export.path.exists():
        raise InputError("The file is no longer on the server. Export it again.")
    return send_file(
        request,
        export.path,
        export.name,
        export.customer_data,
        dataset="; ".join(dataset.description for dataset in export.datasets),
        tree=export.tree.describe(export.revision, export.size),
        notes="\n".join(export.notes),
    )


def log(request: SignedInRequest, **facts: Any) -> None:
    """Add a line with these fields to the export log."""
    token = getattr(request, "auth", None)
    through = f"API token {token.name}" if token else "Browser"
    Download.objects.create(user=request.user.username, through=through, **facts)


def send_file(
    request: SignedInRequest, path: Path, name: str, customer_data: bool, **facts: Any
) -> FileResponse:
    """`facts` are further fields of the log's line."""
    name = f"CUSTOMER-DATA-{name}" if customer_data else name
    log(request, file=name, size=path.stat().st_size, customer_data=customer_data, **facts)
    return FileResponse(
        path.open("rb"),
        as_attachment=True,
        filename=name,
        content_type=CONTENT_TYPES.get(path.suffix),
        headers={"Cache-Control": "no-store"},
    )
