"""The one way by which a file leaves, so that each is logged."""

from pathlib import Path
from typing import Any

from django.http import FileResponse

from webapp.accounts.models import SignedInRequest
from webapp.datasets.models import StoredDataset
from webapp.exports.models import Download

CONTENT_TYPES = {
    ".csv": "text/csv; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".sql": "text/plain; charset=utf-8",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def send_file(
    request: SignedInRequest,
    path: Path,
    name: str,
    datasets: list[StoredDataset],
    customer_data: bool,
    **facts: Any,
) -> FileResponse:
    """`facts` are further fields of the log's line."""
    name = f"CUSTOMER-DATA-{name}" if customer_data else name
    token = getattr(request, "auth", None)
    Download.objects.create(
        user=request.user.username,
        through=f"API token {token.name}" if token else "Browser",
        file=name,
        size=path.stat().st_size,
        dataset="; ".join(f"{each.name}, version {each.version} ({each.pk})" for each in datasets),
        customer_data=customer_data,
        **facts,
    )
    return FileResponse(
        path.open("rb"),
        as_attachment=True,
        filename=name,
        content_type=CONTENT_TYPES.get(path.suffix),
        headers={"Cache-Control": "no-store"},
    )
