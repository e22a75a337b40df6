"""The subcommands that start no run of the user's."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from quintet.frontends.cli import COMMANDS
from quintet.testing import call, finish, say
from tests.cli.kit import QUINTET
from tests.support import BUGGY, CHECK, PYTHON, fix, write

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b1m\u202e[bold]"
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def test_show_tells_the_same_story_as_the_run(cli):
    ran = cli.run([finish("Not yet true."), fix(), finish("Fixed.")], "--check", CHECK)
    assert ran.out.startswith(cli("show", "s").out)
    assert "Rejected" in cli("show", "--last").out
    assert cli("show", "s", "--json").result["answer"] == "Fixed."


def test_sessions_are_listed_newest_first(cli, tmp_path):
    cli.run([say("Hi.")])
    cli.run([400], "--session", "later", "-C", tmp_path)
    assert [row.split()[0] for row in cli("sessions").out.splitlines()] == ["Session", "later", "s"]
    assert [each["status"] for each in cli("sessions", "--json", "--limit", "1").lines] == ["fatal_error"]
    assert [each["id"] for each in cli("sessions", "--json", "-C", ".").lines] == ["s"]


def test_a_piped_diff_is_an_exact_patch_and_undo_takes_it_back(cli, workspace):
    content = f"{HOSTILE}\r\nno end"
    cli.run([fix(), write("new.txt", content), finish()])
    patch = cli("diff", "s").out
    assert cli("undo", "s").flat == "Restored 2 files: calc.py new.txt"
    assert (workspace / "calc.py").read_text() == BUGGY
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch.encode(), check=True)
    assert (workspace / "new.txt").read_bytes() == content.encode()


def test_a_piped_diff_keeps_bytes_that_are_not_utf_8(cli, workspace):
    (workspace / "menu.txt").write_bytes(b"caf\xe9\ntea\n")
    cli.run([call("edit_file", path="menu.txt", old="tea", new="milk"), finish()])
    patch = subprocess.run([*QUINTET, "diff", "s"], capture_output=True, check=True).stdout
    subprocess.run(["git", "apply", "--reverse"], input=patch, check=True)
    assert (workspace / "menu.txt").read_bytes() == b"caf\xe9\ntea\n"


def test_the_diff_leaves_out_what_the_callers_checks_left_behind(cli):
    cli.run([fix(), finish()], "--check", "touch report.txt")
    assert re.findall("^diff .*", cli("diff", "s").out, re.MULTILINE) == ["diff --git a/calc.py b/calc.py"]


def test_undo_names_what_it_left_alone(cli, workspace):
    cli.run([fix(), finish()])
    (workspace / "calc.py").write_text("mine")
    assert re.match("Left alone.*: calc.py The versions", (ran := cli("undo", "s")).flat)
    assert (ran.status, Path(ran.out.split()[-1], "calc.py~1").read_text()) == (3, BUGGY)


def test_several_runs_are_shown_undone_marked_and_redone(cli, workspace):
    for name in "abc":
        cli.run([write(name), finish()])
    assert [cli("diff", "s", *flags).out.count("diff --git") for flags in ([], ["--runs", "2"], ["--all"])] == [1, 2, 3]
    assert cli("undo", "s", "--all", "--dry-run").flat == "Would restore 3 files: a b c"
    assert cli("undo", "s", "--runs", "2").flat == "Restored 2 files: b c"
    assert cli("undo", "s").flat == "There is nothing to undo."
    assert (cli("sessions", "--json").lines[0]["status"], "UNDONE" in cli("show", "s").out) == ("undone", True)
    assert cli("redo", "s").flat == "Restored 2 files: b c"
    assert cli("sessions", "--json").lines[0]["status"] == "completed"
    assert [cli("undo", "s", *flags).status for flags in (["--runs", "0"], ["--runs", "1", "--all"])] == [2, 2]


def test_nothing_from_a_model_a_file_name_or_a_title_commands_the_terminal(cli):
    todos = call("todo_write", todos=[{"id": "a", "content": HOSTILE, "status": "completed"}])
    plan = call("plan", goal=HOSTILE, steps=[HOSTILE], constraints=[HOSTILE], verify=[])
    cli.server.script = [plan, todos, call(HOSTILE, x=HOSTILE), write(HOSTILE, HOSTILE), finish(f"{HOSTILE} &#x202e;")]
    outputs = [
        cli("run", HOSTILE, "--session", "s", *cli.server.flags),
        cli("sessions"),
        cli("show", "s"),
        cli("undo", "s"),
    ]
    for ran in outputs:
        assert not ACTIVE.search(ran.out + ran.err)
        assert "\\x1b]0;title" in ran.out


def test_prune_deletes_only_what_it_is_told_to(cli):
    cli.run([say("Hi.")])
    cli.run([say("Hi.")], "--session", "t")
    assert cli("prune", "s", "typo").refused("typo")
    assert cli("prune", "--older-than", "1").flat.startswith("Deleted 0 sessions")
    assert cli("prune", "s").flat.startswith("Deleted 1 session,")
    assert cli("prune", "--older-than", "0").flat.startswith("Deleted 1 session,")
    assert cli("sessions").flat == "There are no sessions."


def test_a_mistyped_store_is_not_created(cli, tmp_path):
    assert cli("sessions", "--store", tmp_path / "typo.db").refused("no store")
    assert cli("show", "nobody").refused("nobody")
    assert not (tmp_path / "typo.db").exists()


def test_models_shows_values_with_their_sources(cli, tmp_path):
    config = tmp_path / "config.toml"
    entry = (
        f'model = "openai:m"\nbase_url = "{cli.server.url}"\ncontext_window = 9000\nprice = {{input = 1, output = 2}}'
    )
    config.write_text(f"[models.mine]\n{entry}")
    shown = cli("models", "--config", config).flat
    assert "Context window 9,000 high override" in shown
    assert "$1 in, $2 out" in shown
    assert "ANTHROPIC_API_KEY is not set" in shown
    assert cli("models", "mine", "--config", config, "--json").lines[0]["window"]["value"] == 9000


def test_doctor_tries_the_model_and_each_check(cli):
    checks = ["--check", "true", "--check", CHECK, "--sandbox", "off"]
    ran = cli("doctor", *cli.server.flags, *checks)
    assert ran.status == 0
    assert re.search("✓ model .*✓ git .*! sandbox .*✓ check true passes.*! check .*add is wrong", ran.flat)
    cli.server.toolless = 401
    ran = cli("doctor", *cli.server.flags, *checks, "--check", "no-such-program")
    assert ran.status == 1
    assert re.search("✗ model .*API key.*✗ check no-such-program cannot run", ran.flat)


def test_doctor_runs_no_command_of_the_workspaces_without_a_sandbox(cli, workspace):
    (workspace / "quintet.toml").write_text(f'[verifiers]\ntest = "{PYTHON} check.py"')
    assert "was not tried" in cli("doctor", "--sandbox", "off").flat
    assert not (workspace / "runs.log").exists()


@pytest.mark.parametrize("options", [[], ["--sandbox", "off"]])
def test_the_demo_rejects_two_false_claims_and_leaves_nothing_behind(cli, empty_home, tmp_path, monkeypatch, options):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("QUINTET_MODEL", "nobody:x")
    ran = cli("demo", *options)
    assert (ran.status, ran.out.count("Rejected"), "scripted" in ran.out, "✓ VERIFIED" in ran.out) == (0, 2, True, True)
    assert [*empty_home.iterdir(), *scratch.iterdir()] == []


def test_the_demo_gives_its_task_to_a_named_model(cli):
    cli.server.script = [finish(blocked=True)]
    assert cli("demo", *cli.server.flags).status == 3
    assert "split_bill" in cli.server.seen()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    with pytest.raises(SystemExit, match="0"):
        cli(name, "--help")
    assert f"usage: quintet {name}" in cli.capfd.readouterr().out


@pytest.mark.parametrize(("word", "advice"), [("rn", "invalid choice"), ("fix the bug", "quintet run PROMPT")])
def test_a_word_that_is_no_command_gets_advice(cli, word, advice):
    assert cli(word).refused(advice)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_options(cli):
    trial = 'COMP_WORDS=(quintet run --check-t); COMP_CWORD=2; _shtab_quintet; echo "${COMPREPLY[@]}"'
    done = subprocess.run(["bash"], input=f"{cli('completion', 'bash').out}\n{trial}", capture_output=True, text=True)
    assert done.stdout.split() == ["--check-timeout"]


def test_every_command_finds_the_snapshots_in_a_data_folder(cli, workspace, tmp_path, monkeypatch):
    cli.run([fix(), 400], "--data-dir", tmp_path / "shared")
    assert cli("diff", "s").refused("snapshot", status=4)
    assert "+    return a + b" in cli("diff", "s", "--data-dir", tmp_path / "shared").out
    monkeypatch.setenv("QUINTET_DATA_DIR", str(tmp_path / "shared"))
    assert cli.resume([finish()], "--json").result["changed_files"] == ["calc.py"]
    assert (cli("undo", "s").status, (workspace / "calc.py").read_text()) == (0, BUGGY)
    assert list((tmp_path / "shared").glob("*/*"))
    assert cli("prune", "s").status == 0
    assert not [path for path in (tmp_path / "shared").rglob("*") if path.is_file() and path.stat().st_size]


def test_yes_does_not_approve_a_changed_check_and_the_report_says_what_to_do(cli):
    ran = cli.run([call("shell", command="echo > check.py"), finish(), finish()], "--check", CHECK, "--yes")
    assert [words in ran.flat for words in ("(tests changed)", "BLOCKED", "Review the changed tests")] == [True] * 3


def test_doctor_names_the_options_for_what_is_missing(cli):
    assert re.search("--model PROVIDER:NAME.*--check CMD", cli("doctor", "--sandbox", "off").flat)
