import re
import shlex
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
import typer.main

import esrjax
from esrjax.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(compile(code, page.name, "exec"), {})


def shown_commands():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    parts = [shlex.split(part, comments=True) for line in lines for part in line.split("&&")]
    return [words[1:] for words in parts if words[:1] == ["esrjax"]]


@pytest.mark.parametrize("words", shown_commands(), ids=" ".join)
def test_a_command_takes_the_arguments_shown(words):
    command = typer.main.get_command(app).commands[words[0]]
    assert not command.make_context(words[0], words[1:]).args


def test_every_command_is_shown():
    assert {words[0] for words in shown_commands()} == set(typer.main.get_command(app).commands)


def test_the_public_names_are_those_listed():
    rows = re.findall(
        r"^\| (.*?) \| (`.*) \|$", (ROOT / "docs" / "jax.md").read_text("utf-8"), re.M
    )
    listed = set()
    for job, cell in rows:
        names = re.findall(r"`([\w.]+)`", cell)
        package = import_module(job.split("`")[1] if "`" in job else "esrjax")
        assert all(attrgetter(name)(package).__doc__ for name in names)
        listed.update(name.split(".")[0] for name in names if package is esrjax)
    assert listed == set(esrjax.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
