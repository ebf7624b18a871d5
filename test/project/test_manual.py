"""The manual's links, commands and Python example agree with the code."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
import typer

from geoloc_ros.errors import Refusal

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "models" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = {"geoloc": "main", "geoloc-train": "train"}


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(page, language=r"\w*"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "\n".join(blocks(page)).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.split(" ")[0] in SCRIPTS]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_every_command_parses(words):
    command, words = typer.main.get_command(import_module(f"geoloc_ros.cli.{SCRIPTS[words[0]]}").app), words[1:]
    while hasattr(command, "commands") and words[0] != "--help":
        command, words = command.commands[words[0]], words[1:]
    known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert {word.split("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= known | {"--help"}


def test_the_benchmarks_named_exist():
    named = {name for page in PAGES for name in re.findall(r"benchmarks[./](\w+)", page.read_text())}
    assert {"flights", "stills", "speed"} <= named <= {path.stem for path in ROOT.glob("benchmarks/*")}


def test_every_refusal_has_a_row():
    rows = re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "troubleshooting.md").read_text(), re.MULTILINE)
    assert rows == [refusal.value for refusal in Refusal]


def test_the_readme_and_the_python_example_run_as_written(tmp_path, monkeypatch, capsys):
    from typer.testing import CliRunner

    from geoloc_ros.cli.main import app
    from geoloc_ros.resources import default_map
    from geoloc_ros.sim.world import write_geotiff

    monkeypatch.chdir(tmp_path)
    write_geotiff(tmp_path / "ortho.tif", "summer")
    simulate = [
        "geoloc",
        "simulate",
        "ortho.tif",
        "-o",
        "my-flight",
        "--pattern",
        "eight",
        "--duration",
        "60",
        "--rate",
        "1",
    ]
    for words in (simulate, *commands(ROOT / "README.md"), *commands(ROOT / "docs" / "calibration.md")):
        result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert (tmp_path / "out" / "fixes.csv").read_text().count(
        ",fix,"
    ) >= 59  # as in flight, the search outlasts a frame
    assert (tmp_path / "out" / "report.html").exists()

    (tmp_path / "geoloc-demo").mkdir()
    (tmp_path / "geoloc-demo" / "map").symlink_to(default_map())
    (tmp_path / "geoloc-demo" / "flight").symlink_to(tmp_path / "my-flight")
    names = {}
    for block in blocks(ROOT / "docs" / "how-it-works.md", "python"):
        exec(block, names)
        assert len(printed := capsys.readouterr().out.splitlines()) == 60
    assert printed[-1] == "59.0 sent"
