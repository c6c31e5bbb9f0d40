"""Refusals that come from outside the API's routes, in the same form as theirs."""

from django.http import HttpRequest, HttpResponse, JsonResponse

from webapp.site.middleware import View

PREFIX = "/api/v1/"


def refusals_as_json(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        kind = response.get("Content-Type", "")
        if not request.path.startswith(PREFIX) or response.status_code < 400 or "json" in kind:
            return response
        detail = response.text if kind == "text/plain" else response.reason_phrase
        response.content = JsonResponse({"detail": detail}).content
        response["Content-Type"] = "application/json"
        response["Content-Length"] = len(response.content)
        return response

    return middleware
