"""The manual and the examples say what the code does."""

import re
import runpy
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from attrs import fields_dict

import quintet
from quintet.files.snapshots import object_store
from quintet.frontends.cli import COMMANDS, main
from quintet.store import schema
from quintet.util.labels import COLOURS
from quintet_actors.events import PAYLOAD_VERSION
from quintet_actors.session.stop import outcome_of
from quintet_actors.state import checkpoint

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z]\b(?!-)")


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


def test_the_reference_is_current():
    assert page("reference.md") == runpy.run_path(ROOT / "docs/make_reference.py")["reference"](), "Run make docs."


def test_every_event_is_in_the_reference_with_its_fields():
    rows = table("reference.md", "Type and class")
    documented = {quoted(row[0])[0]: quoted(re.sub(r" \(.*?\)(?=, `|$)", "", row[2])) for row in rows}
    assert documented == {name: list(fields_dict(payload)) for name, payload in quintet.events.PAYLOADS.items()}


def test_every_python_option_is_explained():
    for name in quintet.BatchOptions.__optional_keys__:
        assert re.search(rf"^\| `{name}` \|.*\S \|$", page("reference.md").split("## Python ")[1], re.MULTILINE), name


def test_the_stop_reasons_are_documented_in_their_order():
    documented = [(quoted(row[0])[0], row[1]) for row in table("budgets.md", "Reason")]
    assert documented == [(reason, outcome_of(reason)) for reason in quintet.StopReason]


def test_the_config_keys_checks_and_labels_are_documented():
    assert set(first_column("config.md", "Key")) == {n for n, each in fields_dict(quintet.Config).items() if each.init}
    assert {*quintet.Kind, *quintet.ErrorClass, *quintet.VERIFICATIONS} <= set(quoted(page("acceptance.md")))
    assert [label for label in COLOURS if f"`{label}`" not in page("cli.md")] == []


def test_the_profiles_are_documented_with_their_limits():
    rows = table("progress.md", "Profile")
    assert {quoted(row[0])[0]: [int(cell.replace(",", "")) for cell in row[1:6]] for row in rows} == {
        name: [each.exploration_window, each.no_progress_limit, each.repeats, each.repair_rounds, each.turns]
        for name, each in quintet.PROFILES.items()
    }


def test_the_flags_in_the_manual_are_those_of_the_commands(capfd):
    for command in COMMANDS:
        with suppress(SystemExit):
            main([command, "--help"])
    flags = set(FLAG.findall(capfd.readouterr().out))
    assert len(flags) > 30
    assert flags - set(FLAG.findall(page("reference.md"))) == set()
    manual = "".join(path.read_text() for path in PAGES if path.name not in ("benchmarks.md", "runners.md"))
    named = re.findall(r"(?:`|^|\s)(?:quintet \w[^`\n#]*|(?<=`)--[^`\n]*)", manual, re.MULTILINE)
    assert set(FLAG.findall(" ".join(named))) - flags <= {"--version", "--replay"}


def test_the_methods_that_the_manual_names_exist():
    manual = "".join(path.read_text() for path in PAGES)
    for prefix, owner in (("host", quintet.Host), ("session", quintet.Session), ("quintet", quintet)):
        named = set(re.findall(rf"(?<![\w./]){prefix}\.(\w+)\(", manual))
        assert named
        assert [name for name in named if not hasattr(owner, name)] == []


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target


def test_the_changelog_names_the_formats_in_force():
    stores = f"Store {len(schema.MIGRATIONS)}, snapshots {len(object_store._MIGRATIONS)}"
    formats = f"{stores}, checkpoint {checkpoint.VERSION}, event `payload_version` {PAYLOAD_VERSION}."
    assert formats in (ROOT / "CHANGELOG.md").read_text()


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
