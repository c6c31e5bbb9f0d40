"""The API as a whole: who is asking, how bodies are read, and how refusals are answered."""

import json
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError
from ninja.parser import Parser
from ninja.security import HttpBearer

from engine.errors import InputError, MissingOption
from webapp.api import changes, copies, datasets, exports, following, jobs, trees
from webapp.api.models import Token
from webapp.core.ownership import without_folders

DESCRIPTION = """
Upload meter readings, grow trees on them, and export or apply the trees.

Make a token under **API tokens** in your menu, and send it as `Authorization: Bearer TOKEN`.
Slow work answers with a job or an export: ask for it again until its `state` is `done`, `failed`
or `cancelled`. A refusal has its cause in `detail`: 401 without a valid token, 403 if your role
or permissions fall short, 404 for what you cannot see, and 400 or 422 for input at fault.
"""


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        if found := Token.use(token):
            if found.owner.may_have_left:
                raise HttpError(401, "This token works again once its owner signs in to LoadTree.")
            request.user = found.owner
        return found


class StorableJson(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        """Refuse what Python parses but a database cannot store: NaN, lone surrogates and NUL."""
        body = super().parse_body(request)
        text = json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
        if b"\\u0000" in text.replace(b"\\\\", b""):
            raise ValueError("The body holds a NUL.")
        return body


api = NinjaAPI(
    title="LoadTree API",
    version="1",
    description=DESCRIPTION,
    urls_namespace="api",
    auth=BearerToken(),
    parser=StorableJson(),
    # Left alone, Swagger UI may send the schema's address to a validator on the internet.
    docs=Swagger({"validatorUrl": None}),
)
for module in (datasets, changes, trees, following, exports, copies, jobs):
    api.add_router("", module.router)


@api.exception_handler(InputError)
def explain(request: HttpRequest, error: Any) -> HttpResponse:
    advice = f" Give `{error.option}`." if isinstance(error, MissingOption) else ""
    return api.create_response(
        request, {"detail": without_folders(str(error)) + advice}, status=422
    )


@api.exception_handler(PermissionDenied)
def forbid(request: HttpRequest, error: Any) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=403)
