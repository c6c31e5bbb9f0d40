"""Hand over a finished export, if all that allowed it still holds."""

from django.http import FileResponse

from engine.errors import InputError
from webapp.accounts.models import SignedInRequest
from webapp.datasets.access import require_customer_data
from webapp.exports.log import send_file
from webapp.exports.models import Export
from webapp.exports.writing import privacy_of


def download(request: SignedInRequest, export: Export) -> FileResponse:
    if not export.ready:
        raise InputError("The file has not been made. Its job says how far it is.")
    if export.customer_data:
        require_customer_data(request.user, export.source)
    now = privacy_of(export)
    if now.floor > export.floor or (now.max_share or 1) < (export.max_share or 1):
        raise InputError("The privacy rules have become stricter since then. Export it again.")
    if not export.path.exists():
        raise InputError("The file is no longer on the server. Export it again.")
    tree = export.tree
    return send_file(
        request,
        export.path,
        export.name,
        list(dict.fromkeys(each for each in (tree.dataset, export.dataset) if each)),
        customer_data=export.customer_data,
        tree=f"{tree.name}, revision {export.revision}, size {export.size} ({tree.pk})",
        notes="\n".join(export.notes),
    )
