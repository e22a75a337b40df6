"""The manual and the examples say what the code does."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from attrs import fields_dict

import quintet
from quintet.frontends.cli import COMMANDS, main
from quintet.tools.builtin import builtin_tools
from quintet_actors.session.stop import outcome_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def quoted(text):
    return re.findall(r"`([\w.-]+)[^`]*`", text)


def table(name, heading):
    """The rows of the table whose first column has this heading."""
    block = re.search(rf"^\| {re.escape(heading)} \|.*\n.*\n((?:\|.*\n)+)", page(name), re.MULTILINE)[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]


def first_column(name, heading):
    return [word for row in table(name, heading) for word in quoted(row[0])]


def test_every_event_is_documented_with_its_fields():
    documented = {quoted(row[0])[0]: quoted(row[1]) for row in table("events.md", "Type")}
    assert documented == {name: list(fields_dict(payload)) for name, payload in quintet.events.PAYLOADS.items()}


def test_the_stop_reasons_are_documented_in_their_order():
    documented = [(quoted(row[0])[0], row[1]) for row in table("budgets.md", "Reason")]
    assert documented == [(reason, outcome_of(reason)) for reason in quintet.StopReason]


async def test_the_options_keys_and_tools_are_documented():
    assert set(first_column("python.md", "Session option")) == quintet.SessionOptions.__optional_keys__
    assert set(first_column("python.md", "Run option")) == quintet.RunOptions.__optional_keys__
    assert set(first_column("config.md", "Key")) == {n for n, each in fields_dict(quintet.Config).items() if each.init}
    assert first_column("tools.md", "Tool") == [tool.spec.name for tool in await builtin_tools(None, workspace=True)]
    assert {*quintet.Kind, *quintet.ErrorClass, *quintet.VERIFICATIONS} <= set(quoted(page("acceptance.md")))


@pytest.mark.parametrize(("heading", "kind"), [("Method", quintet.Host), ("Session method", quintet.Session)])
def test_the_documented_methods_exist(heading, kind):
    assert [name for name in first_column("python.md", heading) if not hasattr(kind, name)] == []


def test_every_command_and_its_options_are_documented(capfd):
    manual = "".join(path.read_text() for path in PAGES)
    for command in COMMANDS:
        with suppress(SystemExit):
            main([command, "--help"])
        assert re.search(rf"`(quintet )?{command}\b", page("cli.md")), command
    options = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]\b(?!-)", capfd.readouterr().out)) - {"--help"}
    assert len(options) > 30
    assert {option for option in options if not re.search(rf"{option}(?![\w-])", manual)} == set()
    assert {word for word in quoted(page("cli.md")) if word.startswith("--")} - options <= {"--help"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target


def test_the_readme_lists_every_page():
    assert [path.name for path in PAGES[1:] if f"docs/{path.name}" not in PAGES[0].read_text()] == []


def test_the_config_examples_load(tmp_path):
    for text in (block for path in PAGES for block in re.findall(r"```toml\n(.*?)```", path.read_text(), re.DOTALL)):
        (tmp_path / "config.toml").write_text(text)
        assert quintet.load_config(tmp_path / "config.toml") != quintet.Config()


@pytest.mark.parametrize(
    ("name", "words"),
    [("fix_a_bug.py", "soft_block\n'add() subtracted.': pass\naccepted"), ("many_sessions.py", "{'accepted': 100}")],
)
def test_the_examples_run(name, words):
    assert words in subprocess.run([sys.executable, ROOT / "examples" / name], capture_output=True, text=True).stdout
