import pytest

from tests.operations.compose import VARIABLES, compose_config, compose_services


def test_every_service_has_a_health_check_and_only_the_web_server_a_port():
    services = compose_services()
    assert set(services) == {"web", "worker", "postgres", "redis", "spark-master", "spark-worker"}
    assert all(service["healthcheck"]["test"] for service in services.values())
    ports = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])]
    assert ports == [("web", "127.0.0.1")]


@pytest.mark.parametrize("missing", VARIABLES)
def test_no_secret_is_built_in(missing):
    result = compose_config({name: VARIABLES[name] for name in VARIABLES.keys() - {missing}})
    assert result.returncode != 0
    assert missing in result.stderr
