"""The manual's examples run as written, a page at a time, and its links lead somewhere."""

import re
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path

import pytest
from sklearn.datasets import load_iris
from typer.main import get_command

from engine.cli import app
from engine.simulate.sample_files import write_sample_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = get_command(app)

# A block that matches one of these is not run here.
NOT_RUN = {
    r"spark://|--backend spark|spark\.read": "needs Spark; tests/engine/backends starts its own",
    r"s3://": "needs S3; the import's tests start their own",
    r"\bdocker ": "needs Docker",
    r"LOADTREE_API": "tests/browser/test_exports.py runs it against a server",
    r"^curl |^loadtree (serve|worker)\b": "needs a server; tests/browser starts its own",
    r"^loadtree backup ": "needs a server's data; tests/operations backs up and restores",
    r"^(make|git clone|pipx? install) ": "installs LoadTree or runs this suite",
    r"python -m benchmarks": "takes minutes; `make bench` runs it",
    r"proxy_pass ": "tests/browser/test_behind_nginx.py starts nginx with it",
    r"^LOADTREE_OIDC_": "needs a provider; tests/webapp/test_provider.py starts its own",
    r"^SELECT ": "is an outline; tests/engine/reports runs exported SQL",
}
# No example that runs may name a host, a bucket or a path outside its folder.
ELSEWHERE = re.compile(r"://|(?<![^\s\"'=])~?/\w")

# The tasks and these pages start from a dataset `homes` and its `tree.json`.
AFTER_A_FIT = ("decisions.md", "exploring.md", "metrics.md", "reports.md")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def is_excused(block):
    return any(re.search(pattern, block, re.MULTILINE) for pattern in NOT_RUN)


def commands_in(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def loadtree(*arguments):
    with redirect_stdout(TextIOWrapper(BytesIO(), "utf-8", write_through=True)) as printed:
        assert not COMMAND.main(list(arguments), "loadtree", standalone_mode=False)
    return printed.buffer.getvalue().decode()


def run_shell(block, monkeypatch):
    printed = ""
    for words in commands_in(block):
        match words:
            case ["cd", folder]:
                monkeypatch.chdir(folder)
            case ["loadtree", *arguments, ">", name]:
                Path(name).write_text(loadtree(*arguments), encoding="utf-8")
            case ["loadtree", *arguments]:
                printed += loadtree(*arguments)
            case _:
                pytest.fail(f"Cannot run `{shlex.join(words)}`. Give its reason in NOT_RUN.")
    return printed


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the pages call the reader's own files."""
    folder = tmp_path_factory.mktemp("docs") / "files"
    write_sample_files(folder, n_homes=40)
    weather = (folder / "weather.csv").read_bytes()
    (folder / "2026.csv").write_bytes(weather.replace(b"2025-", b"2026-"))
    iris = load_iris(as_frame=True)
    iris.data.assign(**{"class": iris.target_names[iris.target]}).to_csv(
        folder / "iris.csv", index=False
    )
    return folder


@pytest.fixture(scope="module")
def fitted(files):
    folder = shutil.copytree(files, files.with_name("fitted"))
    with chdir(folder):
        tables = ("--attributes", "homes.csv", "--attributes", "weather.csv")
        loadtree("import", "readings.csv", "--out", "homes", *tables)
        loadtree("fit", "homes", "--out", "tree.json", "--leaves", "4")
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    if page.name != "tutorial.md":
        is_after_a_fit = page.name in AFTER_A_FIT or page.parent.name == "tasks"
        given = request.getfixturevalue("fitted" if is_after_a_fit else "files")
        shutil.copytree(given, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, block in BLOCK.findall(text_of(page)):
        if is_excused(block):
            continue
        assert not ELSEWHERE.search(block), f"Give this block's reason in NOT_RUN:\n{block}"
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "text":
            assert block in printed, "A text block shows what the commands before it print"
        else:
            printed = run_shell(block, monkeypatch)


@each_page
def test_commands_that_are_not_run_have_real_options(page):
    for language, block in BLOCK.findall(text_of(page)):
        for words in commands_in(block) if language in ("sh", "") else ():
            if words[0] == "loadtree":
                parameters = COMMAND.get_command(None, words[1]).params
                known = {name for one in parameters for name in (*one.opts, *one.secondary_opts)}
                assert {word for word in words if word.startswith("--")} <= known | {"--help"}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", text_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
