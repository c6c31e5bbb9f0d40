"""Compose's services, run from the built image by buildah. `make image-check` runs this file.

That target gives it a network of its own, with only loopback, so the containers keep their
commands and ports. PostgreSQL and Redis are this machine's programs, not Compose's images.
"""

import os
import subprocess
import time
from contextlib import ExitStack

import pytest
import requests

from engine.simulate.sample_files import write_sample_files
from tests.operations.compose import compose_services
from tests.processes import wait_for

IMAGE = "localhost/loadtree"
USER = 10001
SERVICES = ("web", "worker", "spark-master", "spark-worker")
PROXY = {"Host": "loadtree.example", "X-Forwarded-Proto": "https"}
WARM_UP = "import threading, webapp.warm_up as w; w.warm_up(threading.Event())"
ADMINISTER = """
from webapp.accounts.models import User
from webapp.api.models import Token
from webapp.jobs.compute import CheckProfile
from webapp.site.models import ComputeProfile

profile = ComputeProfile.objects.create(name="Compose", master="spark://spark-master:7077")
CheckProfile(profile=profile.pk).submit(User.objects.get(), "Test connection")
print(Token.issue(User.objects.get(), "Image check"))
"""
LAST_TEST = """
from webapp.site.models import ComputeProfile

print(ComputeProfile.objects.get(name="Compose").last_test)
"""
JOBS_ON_SPARK = """
from webapp.jobs.models import Job

print(Job.objects.filter(log__contains="Compute profile: Compose").count())
"""


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Container:
    def __init__(self, cleanup, *options):
        name = output_of("buildah", "from", "--pull-never", IMAGE)
        cleanup.callback(output_of, "buildah", "rm", name)
        # buildah mounts in no fixed order, so the image's own volume could cover the shared one.
        output_of("buildah", "config", "--volume", "/data-", name)
        self.enter = ["buildah", "run", "--isolation=chroot", "--cap-drop=ALL", *options, name]
        self.enter.append("--")
        self.built_with = self.kernels()

    def run(self, *command):
        return output_of(*self.enter, *command)

    def django(self, code):
        return self.run("python", "/opt/loadtree/bin/manage.py", "shell", "-v0", "-c", code)

    def kernels(self):
        listing = ("find", "/home/loadtree/numba", "-name", "*.nbc", "-printf", r"%f %T@\n")
        return set(self.run(*listing).splitlines())

    def compiled_since_the_build(self):
        return sorted(line.partition("-")[0] for line in self.kernels() - self.built_with)

    def start(self, service, log, cleanup):
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.enter, *service["command"]],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        cleanup.callback(process.wait, 60)
        cleanup.callback(process.terminate)
        kind, *check = service["healthcheck"]["test"]
        assert kind == "CMD"

        def is_healthy():
            time.sleep(2)
            assert process.poll() is None, log.read_text()
            return not subprocess.run([*self.enter, *check], capture_output=True).returncode

        wait_for(is_healthy, 180)


@pytest.fixture(scope="module")
def containers(tmp_path_factory, postgres_url, redis):
    folder, services, started = tmp_path_factory.mktemp("image"), compose_services(), {}
    data = folder / "data"
    data.mkdir(mode=0o700)
    os.chown(data, USER, USER)
    names = folder / "hosts"
    names.write_text(f"127.0.0.1 localhost spark-master {os.uname().nodename}\n")
    addresses = {"DATABASE_URL": postgres_url, "REDIS_URL": redis.url}
    with ExitStack() as cleanup:
        for name in SERVICES:
            service = services[name]
            # Without --no-hosts, buildah's own file covers this one about half of the time.
            options = ["--no-hosts", f"--volume={names}:/etc/hosts"]
            options += [f"--hostname={os.uname().nodename}"]
            options += [f"--volume={data}:{each['target']}" for each in service.get("volumes", ())]
            options += [
                f"--env={k}={addresses.get(k, v)}" for k, v in service["environment"].items()
            ]
            started[name] = Container(cleanup, *options)
            started[name].start(service, folder / f"{name}.log", cleanup)
            print(f"\n{name} is healthy, as {started[name].run('id')}", end="")
        yield started


class Api:
    def __init__(self, token):
        self.headers = PROXY | {"Authorization": f"Bearer {token}"}

    def call(self, method, path, **options):
        url = f"http://127.0.0.1:8000/api/v1/{path}"
        answer = requests.request(method, url, headers=self.headers, timeout=120, **options)
        assert answer.ok, answer.text
        return answer

    def finish(self, path, asked, kind="jobs"):
        work = self.call("POST", path, json=asked).json()
        while work["state"] in ("queued", "running"):
            time.sleep(0.5)
            work = self.call("GET", f"{kind}/{work['id']}").json()
        assert work["state"] == "done", work["error"]
        return work

    def export(self, tree, format):
        export = self.finish(f"trees/{tree}/exports", {"format": format}, "exports")
        return self.call("GET", f"exports/{export['id']}/file").content


def test_a_new_container_has_its_kernels():
    with ExitStack() as cleanup:
        container = Container(cleanup)
        started = time.monotonic()
        container.run("python", "-c", WARM_UP)
        seconds, compiled = time.monotonic() - started, container.compiled_since_the_build()
        print(f"\nThe image holds {len(container.built_with)} compiled kernels.")
        print(f"A first small study took {seconds:.0f} s and compiled {len(compiled)}.")
        assert container.built_with
        assert compiled == []


def test_the_pages_are_served_by_the_images_own_user(containers):
    assert {each.run("id", "-u") for each in containers.values()} == {str(USER)}
    page = requests.get("http://127.0.0.1:8000/accounts/sign-in/", headers=PROXY, timeout=60)
    assert "Sign in" in page.text
    stylesheet = page.text.partition('rel="stylesheet" href="')[2].partition('"')[0]
    style = requests.get(f"http://127.0.0.1:8000{stylesheet}", headers=PROXY, timeout=60)
    assert style.headers["Content-Type"].startswith("text/css")


def test_spark_grows_the_tree_that_the_workers_threads_do(containers, tmp_path):
    web = containers["web"]
    api = Api(web.django(ADMINISTER))
    connection = wait_for(lambda: time.sleep(5) or web.django(LAST_TEST), 300)
    print(f"\n{connection}")
    assert "Connected to spark://spark-master:7077" in connection

    *paths, _ = write_sample_files(tmp_path / "files", 100, 60)
    files = [("files", (path.name, path.read_bytes())) for path in paths]
    upload = api.call("POST", "uploads", files=files).json()["id"]
    dataset = api.finish(f"uploads/{upload}/import", {"mapping": {"timezone": "UTC"}})["result"]
    rules = {}
    for where in ("local", "spark"):
        asked = {"name": "Homes", "where": where, "settings": {"leaves": 6}}
        tree = api.finish(f"datasets/{dataset}/trees", asked)["result"]
        found = api.call("GET", f"trees/{tree}").json()
        print(f"{where}: {found['n_segments']} segments explain {found['explained']:.9f}")
        sql = api.export(tree, "sql").decode()
        rules[where] = sql[sql.index("CASE") :]
    assert rules["spark"] == rules["local"]
    assert web.django(JOBS_ON_SPARK) == "1"

    report = api.export(tree, "pdf")
    print(f"The PDF report has {len(report):,} bytes.")
    assert report.startswith(b"%PDF")
    for name, container in containers.items():
        print(f"{name} compiled: {', '.join(container.compiled_since_the_build()) or 'nothing'}")
