import os
import sys

import pytest

from quintet.environments.bubblewrap.probe import sandboxed
from quintet.environments.settings import Sandbox
from quintet.util.processes import open_processes
from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check
from tests.security.kit import Sleeper, both_modes, needs_proc, output_of, put, shell_in


@both_modes
async def test_each_way_a_check_can_end_has_its_own_name(tmp_path, mode):
    root = put(tmp_path / "work", {"plain": "", "sub/marker": ""})
    (root / "door").symlink_to("..")
    expected = [
        (Check("test -f marker", cwd="sub"), 0, None),
        (Check("false"), 1, None),
        (Check("sh -c 'exit 127'"), 127, None),
        (Check("sh -c 'echo bwrap: execvp a: No such file; exit 1'"), 1, None),
        (Check("no-such-program"), None, "not_found"),
        (Check("--version"), None, "not_found"),
        (Check("./plain"), None, "not_executable"),
        (Check("sleep 30", timeout=0.1), None, "timed_out"),
        (Check("true", cwd="missing"), None, "not_found"),
        (Check("true", cwd=".."), None, "refused"),
        (Check("true", cwd="door"), None, "refused"),
    ]
    async with shell_in(root, mode) as shell:
        for check, status, error in expected:
            exit = await shell.verify(check)
            assert (exit.status, exit.error) == (status, error), (check, exit)


@both_modes
async def test_lines_and_verifiers_share_one_environment_without_the_keys(tmp_path, mode):
    key = "sk-0123456789"
    async with shell_in(tmp_path, mode, env={"GIVEN": "a", "COPY": key}, secrets=[key]) as shell:
        outputs = await output_of(shell, "env"), (await shell.verify(Check("env", env={"ALSO": key}))).output
    own = ("_=", "SHLVL=", "OLDPWD=", "QUINTET_TREE_")
    line, check = ({row for row in output.splitlines() if not row.startswith(own)} for output in outputs)
    assert line == check
    assert "GIVEN=a" in line
    assert key not in "".join(outputs)


@both_modes
async def test_old_bytecode_never_decides_a_check(tmp_path, mode):
    source = put(tmp_path, {"pkg/calc.py": "status = 3", "pkg/same.py": ""}) / "pkg/calc.py"
    os.utime(source, (1e9, 1e9))
    check = Check([sys.executable, "-S", "-c", "import pkg.calc, pkg.same; raise SystemExit(pkg.calc.status)"])
    async with shell_in(tmp_path, mode) as shell:
        assert (await shell.verify(check)).status == 3
        for status, attempt in (0, lambda: shell.verify(check)), (4, lambda: shell.run(str(check.command), 20)):
            assert list(tmp_path.glob("pkg/__pycache__/calc.*"))
            source.write_text(f"status = {status}")
            os.utime(source, (1e9, 1e9))  # as if within the same second
            assert (await attempt()).status == status
        await shell.run("true", 20)
    assert list(tmp_path.glob("pkg/__pycache__/same.*"))


@needs_proc
@both_modes
async def test_a_line_ends_with_its_shell_and_takes_its_children(tmp_path, mode):
    sleeper = Sleeper()
    async with shell_in(tmp_path, mode) as shell:
        assert (await output_of(shell, f"setsid {sleeper} & printf 'a\\377'")).startswith("a\ufffd\n[Killed")
        assert sleeper.count() == 0


async def test_the_callers_own_error_leaves_the_shell_bare(tmp_path):
    with pytest.raises(KeyError):
        async with shell_in(tmp_path, "off"):
            raise KeyError


@pytest.mark.parametrize(
    ("script", "cause"), [(None, "not installed"), ("echo No permissions; exit 1", "No permissions")]
)
async def test_without_bubblewrap_auto_goes_on_and_required_says_why_not(tmp_path, monkeypatch, script, cause):
    if script:
        (put(tmp_path, {"bwrap": f"#!/bin/sh\n{script}"}) / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    async with open_processes(1) as processes:
        assert not await sandboxed(processes, Sandbox())
        with pytest.raises(ConfigError, match=cause):
            await sandboxed(processes, Sandbox("required"))
