"""The pages on the commands and the API: their examples run, and they name every option."""

import inspect
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import ptoplan
from ptoplan import cli

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["api.md", "commands.md", "compare.md", "reports.md"])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    examples, namespace = re.findall(r"```(sh|python)\n(.*?)```", page(name), re.DOTALL), {}
    assert examples
    for language, code in examples:
        if language == "sh":
            subprocess.run(["bash", "-eo", "pipefail", "-c", code], check=True)
        else:
            exec(code, namespace)


@pytest.mark.parametrize("command", ["compile", "verify", "compare"])
def test_every_option_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    options = set(re.findall(r"--[a-z][\w-]+(?=[ ,\n])", capsys.readouterr().out)) - {"--help"}
    assert {option for option in options if f"`{option}" not in page("commands.md")} == set()
    keywords = list(inspect.signature(getattr(ptoplan, command)).parameters)[1:]
    assert [keyword for keyword in keywords if f"`{keyword}`" not in page("api.md")] == []


def test_the_first_kernel_page_shows_what_happens(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    sessions = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page("first-kernel.md"), re.MULTILINE)
    assert len(sessions) == 5
    for command, shown in sessions:
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == ("error:" in shown)
        assert set(shown.splitlines()) <= set((done.stdout + done.stderr).splitlines())
