"""Config files, as people write and save them."""

import pytest

import quintet
from quintet import Budget, Check, ConfigError
from quintet.options.config import load_project
from quintet.testing import finish
from tests.support import fix, play

SAMPLE = """\
checks = ["ruff check ."]
protect = ["tests/**"]

[verifiers]
test = ["pytest", "-q"]
typecheck = { argv = ["mypy"], cwd = "backend", timeout = 120 }
build = false
"""


def read(folder, content, name="quintet.toml"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_project(folder)


@pytest.mark.parametrize(
    "text", [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n"), SAMPLE.replace(" = ", "\t=  ").strip()]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    config = read(tmp_path, text)
    assert (config.checks, config.protect) == ((Check(["ruff", "check", "."]),), ("tests/**",))
    typecheck = Check("mypy", cwd="backend", timeout=120)
    assert config.verifiers == {"test": Check("pytest -q"), "typecheck": typecheck, "build": False}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("Checks = []", "unknown key 'Checks'. Did you mean 'checks'"),
        ("[budget]\nturns = 3", "budget: unknown key 'turns'"),
        ("[verifiers]\ntests = 'x'", "verifiers.tests"),
        ("[verifiers]\ntest = {argv = ['x'], timout = 1}", "verifiers.test: unknown key 'timout'"),
        ("[verifiers]\ntest = {cwd = 'x'}", "verifiers.test.argv: this key is required"),
        ("[verifiers]\ntest = true", "verifiers.test: expected a command"),
        ("[verifiers]\nchecks = ['x']", "verifiers.checks"),
        ("checks = 'pytest'", "checks: expected a list"),
        ("checks = ['a | b']", r"checks\[0\]: .*'\|'"),
        ("protect = [1]", r"protect\[0\]: expected a string"),
        ("[budget]\nmax_turns = '5'", "budget.max_turns: expected a whole number"),
        ("[budget]\nmax_turns = 0", "max_turns must be"),
        ("deny = ['rm']", "rm"),
        ("allow = ['shell(*)']", "'allow' may be set only in the user's"),
        ("[sandbox]\nnetwork = true", "'sandbox' may be set only"),
        ("checks = [", "end of document"),
        (SAMPLE.encode("utf-16"), "not UTF-8"),
        ("#" * 2_000_000, "at most"),
        ("a = " + "[" * 5000, "recursion|nested"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_key(tmp_path, content, words):
    with pytest.raises(ConfigError, match=rf"quintet\.toml: .*({words})"):
        read(tmp_path, content)


def test_a_file_named_in_another_case_is_never_silently_ignored(tmp_path):
    try:
        assert read(tmp_path, SAMPLE, "Quintet.toml").checks  # where the file system ignores case
    except ConfigError as error:
        assert "Rename" in str(error)  # noqa: PT017


async def test_the_users_config_sets_defaults_which_a_workspace_can_only_tighten(tmp_path, workspace):
    path = tmp_path / "config.toml"
    path.write_text("profile = ' Safe'\nallow = ['write(*)']\n[budget]\nmax_tokens = 900_000\n[compaction]\nauto = 2")
    read(workspace, "profile = 'aggressive'\n[budget]\nmax_tokens = 999_999\nmax_turns = 9\n[compaction]\nauto = 5")
    async with quintet.open_host(tmp_path / "s.db", config=quintet.load_config(path)) as host:
        played = await play(host, [fix(), finish()], workspace=workspace, budget=Budget(max_seconds=99), on_ask=None)
    terms = played.of("run_started")[0].terms
    assert (terms.policy.name, terms.policy.auto_compactions) == ("safe", 2)
    assert terms.budget == Budget(max_tokens=900_000, max_turns=9, max_seconds=99)
    assert played.result.changed_files == ("calc.py",)


async def test_a_workspaces_rules_hold_through_a_resume_even_if_the_file_is_gone(project):
    project.put({"quintet.toml": "deny = ['write(calc.py)']"})
    played = await project.play([finish(), fix(), finish()])
    (project.root / "quintet.toml").unlink()
    await played.session.resume()
    assert "a - b" in project.get("calc.py")
