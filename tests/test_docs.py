import re
import shlex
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


def test_the_commands_have_the_options_shown():
    commands = typer.main.get_command(app).commands
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    shown = [shlex.split(line, comments=True) for line in lines if line.startswith("esrjax ")]
    assert {words[1] for words in shown} == set(commands)
    for _, name, *words in shown:
        known = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known


def test_every_public_name_exists_and_is_listed():
    listing = (ROOT / "docs" / "jax.md").read_text(encoding="utf-8")
    for name in esrjax.__all__:
        assert getattr(esrjax, name).__doc__ and name in listing
