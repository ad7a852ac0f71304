"""The manual's examples run, its links lead somewhere, and it names every command and flag.

A page's `sh`, `python` and `sql` blocks run in order on a fresh copy of the demo's store.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.interfaces.cli.main import main
from tests.interface import commands
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_shell(block):
    for line in block.replace("\\\n", " ").splitlines():
        if not line.startswith("golem "):
            continue
        words = shlex.split(os.path.expandvars(line), comments=True)
        if {"|", ">", "<"} & set(words):
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(
                ["bash", "-eo", "pipefail", "-c", line], check=True, env=os.environ | {"PATH": path}
            )
        else:
            result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.stderr}"


@pages
def test_the_examples_run(page, demo_grimoire, tmp_path, monkeypatch):
    shutil.copytree(demo_grimoire.store.path, tmp_path / "golem-data")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HASH", demo_grimoire.top(1)[0].hash)
    names = {"__name__": "example"}
    for language, block in FENCE.findall(page.read_text()):
        if language == "sh":
            run_shell(block)
        elif language == "python":
            exec(block.replace("$HASH", os.environ["HASH"]), names)
        elif language == "sql":
            for query in filter(str.strip, block.replace("$HASH", os.environ["HASH"]).split(";\n")):
                Grimoire().sql(query)
        elif language == "toml" and "[project" not in block:
            Path("example.toml").write_text(block)
            load_config(Path("example.toml"))


@pages
def test_commands_that_need_a_broker_a_node_or_a_file_at_least_parse(page):
    for _, block in FENCE.findall(page.read_text()):
        for line in re.findall(r"^\$ (?:\w+=\S+ )*golem (.*)", block, re.MULTILINE):
            name, *words = shlex.split(line.split(" | ")[0], comments=True)
            command = commands()[
                f"{name} {words[0]}" if words and f"{name} {words[0]}" in commands() else name
            ]
            known = {
                flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
            }
            assert {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= known, line


@pages
def test_links_lead_to_a_file_and_a_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_command_is_in_the_manual_and_every_flag_has_help():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in commands() if f"golem {name}" not in manual] == []
    options = [(name, option) for name, command in commands().items() for option in command.params]
    assert [(n, o.name) for n, o in options if isinstance(o, click.Option) and not o.help] == []


def row_of(page, start):
    """The cells of the one table row that starts so."""
    (row,) = [x for x in (ROOT / page).read_text().splitlines() if x.startswith(f"| {start}")]
    return [cell.strip() for cell in row.strip("|").split("|")]


def test_the_readmes_accuracy_figures_are_those_of_their_pages():
    triage = "docs/triage.md"
    column = row_of(triage, "Ranking").index("Top 0.1%")
    golem, gas, forest = (
        f"{float(row_of(triage, ranking)[column]):.0%}"
        for ranking in ("With traces, cross-validated", "Gas used", "Isolation Forest")
    )
    incidents = re.search(r"scores (\d+) real mainnet incidents", (ROOT / triage).read_text())[1]
    measure, ours, others = row_of("README.md", f"[{incidents} past incidents]")
    assert "top 0.1%" in measure
    assert (ours, others) == (golem, f"{gas} by gas used; {forest} by Isolation Forest")

    right = float(row_of("docs/lookalikes.md", "Every row compared")[1])
    assert row_of("README.md", "[Best look-alike]")[1] == f"{right:.0%}"


@pytest.mark.parametrize("start", ["[Ingest]", "Disk for a real", "`golem top` on"])
def test_the_readmes_speed_and_size_figures_are_those_of_the_benchmarks(start):
    figure = re.compile(r"\d[\d,.]*(?:×| tx/s| B\b| s\b)")
    copies = figure.findall(" | ".join(row_of("README.md", start)[1:]))
    assert copies
    assert set(copies) <= set(figure.findall((ROOT / "docs/benchmarks.md").read_text()))
