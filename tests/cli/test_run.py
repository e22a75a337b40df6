"""`quintet run` and `resume`, against a scripted model."""

import json
import os
import sys

import pytest

from quintet.testing import call, finish, say, together
from tests.support import CHECK, fix, plan, read, shell

PNG = bytes.fromhex("89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c4890000000049454e44ae426082")


@pytest.mark.parametrize(
    ("script", "options", "status", "label"),
    [
        ([fix(), finish()], ["--check", CHECK], 0, "✓ VERIFIED"),
        ([plan({"kind": "command", "target": "true"}), fix(), shell("true"), finish()], ["--yes"], 0, "SELF-CHECKED"),
        ([fix(), finish()], [], 0, "UNVERIFIED"),
        ([say("It subtracts.")], [], 0, "Unverified answer"),
        ([finish()], ["--check", CHECK, "--profile", "strict"], 1, "REJECTED"),
        ([finish(blocked=True)], [], 3, "BLOCKED"),
        ([read("calc.py")], ["--max-turns", "1"], 3, "INCOMPLETE"),
        ([400], [], 4, "ERROR"),
    ],
)
def test_each_ending_has_its_own_status_and_label(cli, script, options, status, label):
    ran = cli.run(script, *options)
    assert (ran.status, label in ran.out) == (status, True), ran
    assert ("✓ VERIFIED" in ran.out) == (label == "✓ VERIFIED")


def test_a_person_reads_the_calls_the_rejection_and_the_report(cli):
    script = [together(say("Looking."), read("calc.py")), finish("All good."), fix(), finish("Fixed it.")]
    ran = cli.run(script, "--check", CHECK)
    told = [
        "Looking.",
        "Read calc.py",
        '"All good."',
        "add is wrong",
        "+ return a + b",
        "Fixed it.",
        "Changed: calc.py",
    ]
    places = [ran.flat.index(words) for words in told]
    assert places == sorted(places)
    assert "\x1b" not in ran.out


def test_a_loop_is_warned_of_before_it_is_stopped(cli):
    script = [read("calc.py")] * 5
    warning = next(line for line in cli.run(script, "--json").lines if line["type"] == "progress_warning")
    shown = cli.run(script).flat
    assert shown.index(f"! {warning['payload']['message']}") < shown.index("INCOMPLETE")


def test_json_is_only_events_and_the_result_file_is_the_last_one(cli, workspace):
    ran = cli.run([fix(), finish()], "--json", "--result", "result.json")
    stored = [line["seq"] for line in ran.lines if line["seq"]]
    assert (stored, ran.err) == (list(range(1, len(stored) + 1)), "")
    assert json.loads((workspace / "result.json").read_text()) == ran.result
    assert ran.result["changed_files"] == ["calc.py"]


def test_an_old_result_is_gone_while_the_run_lasts_and_a_planted_link_is_not_followed(cli, workspace):
    (workspace / "result.json").write_text("stale")
    ran = cli.run([shell("ln -s calc.py result.json"), finish()], "--yes", "--json", "--result", "result.json")
    assert json.loads((workspace / "result.json").read_text()) == ran.result
    assert "File exists" not in ran.out
    assert (workspace / "calc.py").read_text().startswith("def add")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--chek", "x"], "--chek"),
        (["--max-turns", "0"], "above zero"),
        (["--max-cost", "nan"], "above zero"),
        (["--check", "a && b"], "&&"),
        (["--check", ""], "empty"),
        (["--profile", "brave"], "brave"),
        (["--allow", "shell("], "shell("),
        (["--model", "nobody:x"], "nobody"),
        (["--base-url", "not a url"], "URL"),
        (["-C", "missing"], "missing"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--store", "calc.py"], "calc.py"),
        (["--store", "calc.py/x.db"], "calc.py"),
        (["--result", "missing/r.json"], "missing/r.json"),
        (["--result", "."], "directory"),
        (["--image", "calc.py"], "must be PNG"),
        (["--session", "a\x1b[2Jb"], "\\x1b"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_session(cli, options, words):
    assert cli.run([finish()], *options).refused(words)
    assert not cli.server.requests
    assert cli("sessions", "--json").out == ""


def test_without_a_model_the_message_says_how_to_set_one(cli):
    assert cli("run", "Hello").refused("--model PROVIDER:NAME")


@pytest.fixture
def stdin(tmp_path, monkeypatch):
    with open(tmp_path / "stdin", "w+b", buffering=0) as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield lambda data: os.pwrite(file.fileno(), data, 0)


def test_a_prompt_on_standard_input_is_read_as_people_save_it(cli, stdin):
    stdin("\ufeffFirst é\r\nSecond".encode())
    cli.server.script = [say("Hi.")]
    assert cli("run", "-", "--json", *cli.server.flags).lines[0]["payload"]["prompt"] == "First é\nSecond"


@pytest.mark.parametrize(("data", "words"), [("é".encode("utf-16"), "not UTF-8"), (b" \n", "empty")])
def test_standard_input_that_is_no_prompt_is_refused(cli, stdin, data, words):
    stdin(data)
    assert cli("run", "-", *cli.server.flags).refused(words)


def test_the_environment_stands_in_for_options_and_its_secrets_stay_out_of_commands(cli, monkeypatch, tmp_path):
    variables = {"QUINTET_MODEL": "openai:m", "QUINTET_BASE_URL": cli.server.url, "OPENAI_API_KEY": "sk-0123456789"}
    for name, value in {**variables, "QUINTET_STORE": tmp_path / "own.db", "COLOUR": "teal", "MY_TOKEN": "t0p"}.items():
        monkeypatch.setenv(name, str(value))
    cli.server.script = [shell("echo [$COLOUR$MY_TOKEN]"), finish()]
    assert "│ [teal]" in cli("run", "Go", "--yes", "--sandbox", "off").out
    assert cli.server.requests[0]["key"] == "Bearer sk-0123456789"
    assert (tmp_path / "own.db").exists()


def test_an_image_and_the_reasoning_effort_reach_the_model(cli, tmp_path):
    (tmp_path / "shot.png").write_bytes(PNG)
    cli.run([say("A dot.")], "--image", tmp_path / "shot.png", "--reasoning-effort", "low")
    assert "data:image/png;base64," in cli.server.seen()
    assert cli.server.requests[0]["reasoning_effort"] == "low"


def test_yes_allows_permissions_but_approves_no_plan_and_answers_no_question(cli, workspace):
    ran = cli.run(
        [call("ask_user", question="May I?"), plan(), fix(), finish(blocked=True)], "--yes", "--plan", "--json"
    )
    resolved = [line["payload"]["allowed"] for line in ran.lines if line["type"] == "permission_resolved"]
    assert (resolved, ran.result["changed_files"]) == ([False, False], [])


def test_a_denied_ask_says_how_to_allow_it(cli, workspace):
    assert "--allow RULE or --yes" in cli.run([shell("touch made"), finish()]).flat
    assert not (workspace / "made").exists()


def test_the_last_line_is_the_command_that_resumes(cli, tmp_path):
    places = ["--store", tmp_path / "s.db", "--data-dir", tmp_path / "shared"]
    ran = cli.run([read("calc.py")], "--max-turns", "1", "--check", CHECK, *places)
    command = ran.out.splitlines()[-1].partition("quintet ")[2].replace(" N", " 5")
    assert f"--data-dir {tmp_path}/shared" in command
    cli.server.script = [fix(), finish()]
    assert "✓ VERIFIED" in cli(*command.split()).out


def test_resume_keeps_stored_settings_and_adds_rules(cli, workspace, monkeypatch):
    cli.run([finish(blocked=True)], "--deny", "shell(touch a)")
    monkeypatch.setenv("QUINTET_MODEL", "openai:another")
    script = [shell("touch a"), shell("touch b"), shell("touch c"), finish()]
    assert cli.resume(script, "--deny", "shell(touch b)", "--yes", "Go on, please.").status == 0
    assert [name for name in "abc" if (workspace / name).exists()] == ["c"]
    assert cli.server.requests[-1]["model"] == "scripted"
    assert "Go on, please." in cli.server.seen()


def test_a_lone_model_keeps_the_server_and_a_lone_url_keeps_the_model(cli):
    cli.run([finish(blocked=True)])
    cli.resume([finish(blocked=True)], "--model", "openai:larger")
    with type(cli.server)() as other:
        other.script = [finish()]
        assert cli.resume([], "--base-url", other.url).status == 0
    assert [request["model"] for request in cli.server.requests + other.requests] == ["scripted", "larger", "larger"]


def test_another_providers_key_never_goes_to_the_stored_server(cli):
    cli.run([finish(blocked=True)])
    assert cli.resume([], "--model", "anthropic:x").refused("ANTHROPIC_API_KEY")


def test_a_session_stays_in_its_workspace(cli, tmp_path, workspace, monkeypatch):
    cli.run([finish(blocked=True)])
    assert cli.resume([], "-C", tmp_path).refused("Leave out -C")
    monkeypatch.chdir(tmp_path)
    assert cli("resume", "--last").refused("No session has worked")
    cli.server.script = [fix(), finish()]
    assert cli("resume", "--last", "-C", workspace, "Now fix it.", "--json").result["changed_files"] == ["calc.py"]


@pytest.mark.parametrize("words", [["resume"], ["resume", "s", "more", "--last"], ["undo"], ["diff", "s", "--last"]])
def test_a_session_is_named_in_exactly_one_way(cli, words):
    assert cli(*words).refused("either")


def test_only_an_ask_that_nobody_could_answer_brings_advice_on_permissions(cli):
    advice = "--allow RULE or --yes"
    assert advice in cli.run([fix(), finish()], "--ask", "write(**)").flat
    assert advice not in cli.run([fix(), finish()], "--deny", "write(**)").flat
