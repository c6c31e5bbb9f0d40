"""Schemathesis sends the API what its schema allows, and what it forbids, within this process."""

from collections import Counter
from contextlib import closing

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.webapp.helpers import READINGS, file, grow, publish, set_site, simulate
from webapp.api.models import Token
from webapp.datasets.uploads import store_upload
from webapp.exports.models import ExportRequest
from webapp.exports.work import start_export
from webapp.jobs.models import Job
from webapp.places.models import DataRoot
from webapp.trees.tree_view import TreeView

EXAMPLES = 12


def application_for(user):
    """Adds a token to every request, and closes each response as a server does."""
    handler, token = WSGIHandler(), {"HTTP_AUTHORIZATION": f"Bearer {Token.issue(user, 'Test')}"}

    def application(environ, start_response):
        with closing(handler(environ | token, start_response)) as response:
            return list(response)

    return application


@pytest.mark.slow
def test_no_request_meets_a_server_error(owner, stranger, home, work, tmp_path):
    (tmp_path / "share").mkdir()
    root = DataRoot.objects.create(name="Share", location=tmp_path / "share")
    owner.groups.add(root.groups.create(name="Analysts"))
    tree = grow(owner, simulate(owner, home, n_homes=12), work)
    # A random id would only ever find nothing.
    ids = {
        "uploads": store_upload(owner, [file("readings.csv", READINGS)]).pk,
        "datasets": tree.dataset_id,
        "trees": tree.pk,
        "exports": start_export(owner, TreeView.of(tree), ExportRequest("tree", "sql")).pk,
        "data-folders": root.pk,
        "jobs": Job.objects.get().pk,
        "copies": publish(owner, tree, work, stranger).pk,
    }
    set_site(waiting_jobs=10_000)
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", application_for(owner))
    operations = [found.ok() for found in schema.get_all_operations()]
    statuses = Counter()

    def try_out(operation, has_input):
        modes = list(GenerationMode) if has_input else [GenerationMode.POSITIVE]

        @seed(6)
        @settings(
            max_examples=EXAMPLES if has_input else 1,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of([operation.as_strategy(mode) for mode in modes]))
        def send(case):
            if "{id}" in operation.path:
                thing = ids[operation.path.split("/")[3]]
                case.path_parameters = {**case.path_parameters, "id": str(thing)}
            status = case.call().status_code
            statuses[status] += 1
            assert status < 500, case

        send()

    def deleting_last(operation):
        return operation.method.lower() == "delete", "datasets" in operation.path

    for operation in sorted(operations, key=deleting_last):
        if operation.method.lower() == "delete":
            work()
        try_out(operation, bool(len(operation.body) or len(operation.query)))
    assert not Job.objects.filter(crashed=True).values_list("error", "arguments")
    assert {200, 201, 202, 204, 422} <= set(statuses), statuses
