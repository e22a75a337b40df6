import importlib
import os
import shutil
import socket
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
import trio

from quintet.permissions.rules import Rules
from quintet_actors.state.checks import Check
from tests.security.kit import git, needs_sandbox, output_of, put, repository, shell_in

pytestmark = needs_sandbox


@pytest.fixture
def root(tmp_path):
    return tmp_path / "work"


async def test_only_the_workspace_and_what_is_granted_can_be_written(root, tmp_path):
    put(tmp_path, {"unseen/a": "UNSEEN", "seen/a": "SHOWN", "open/a": ""})
    async with shell_in(root, readable=[tmp_path / "seen"], writable=[tmp_path / "open"]) as shell:
        output = await output_of(shell, "touch b ../{unseen,seen,open}/b ../b; cat ../seen/a ../unseen/a")
    assert sorted(path.parent.name for path in tmp_path.rglob("b")) == ["open", "work"]
    assert "SHOWN" in output
    assert "UNSEEN" not in output
    assert f"hides {tmp_path}/unseen/a. The user can grant it as `readable`" in output
    assert "`writable`" in output


async def test_git_and_the_config_are_read_only(root):
    repository(root, {"quintet.toml": "checks = []", "a": ""})
    repository(root / "nested", {"a": ""})
    async with shell_in(root) as shell:
        await shell.run("echo x | tee a quintet.toml {.,nested}/.git/planted; mv .git g; rm quintet.toml", 20)
        assert await output_of(shell, "git status -s -uno") == " M a\n"
    assert not list(root.rglob("planted"))
    assert (root / "quintet.toml").read_text() == "checks = []"


async def test_a_new_git_or_config_is_set_aside_and_otherwise_nothing_is_left(root):
    async with shell_in(root) as shell:
        assert await output_of(shell, "ls -A") == ""
        assert not os.listdir(root)
        assert "renamed to .git.refused" in await output_of(shell, "mkdir .git; touch quintet.toml other")
        await shell.run("touch quintet.toml; sleep 30", 0.5)
    assert sorted(os.listdir(root)) == [".git.refused", "other", "quintet.toml.refused", "quintet.toml.refused1"]


async def test_a_config_that_is_a_link_keeps_its_target(root):
    (put(root, {"real.toml": "kept"}) / "quintet.toml").symlink_to("real.toml")
    async with shell_in(root) as shell:
        await shell.run("echo x > real.toml; rm quintet.toml; echo x > quintet.toml", 20)
    assert (root / "quintet.toml").read_text() == "kept"


async def test_files_that_may_not_be_read_are_hidden_and_cannot_be_moved_into_sight(root):
    hidden = [".env", "app/.env.local", "tests/.env", "private/a", "deep/er/notes", "data/store.db"]
    shown = ["a.py", "dev.env", "tests/tls/server.key"]
    put(root, {name: f"HELD {name}\n" for name in hidden + shown})
    rules = Rules(allow=["read(dev.env)"], deny=["read(private/**)"], ask=["read(deep/er/notes)"])
    async with shell_in(root, rules=rules, hidden=[root / "data/store.db"]) as shell:
        await shell.run("mv app node_modules; mv deep d; mv data e; ln .env copy; umount .env; rm -rf private", 20)
        assert sorted((await output_of(shell, "grep -rhs HELD .; true")).splitlines()) == [
            f"HELD {name}" for name in shown
        ]
        assert "allowing read(PATH)" in await output_of(shell, "cat .env")
    assert all((root / name).read_text() == f"HELD {name}\n" for name in hidden)


async def test_a_secret_that_the_user_adds_is_hidden_and_one_that_a_command_makes_is_not(root, tmp_path):
    put(tmp_path, {"older/.env": "USERS"})
    async with shell_in(root) as shell:
        await shell.run("sleep 0.02; echo OWN > server.key; mkdir -p sub/.git", 20)
        await trio.sleep(0.02)
        put(root, {".env": "USERS"})
        (tmp_path / "older").rename(root / "older")
        assert await output_of(shell, "grep -rhE 'OWN|USERS' . && rm -r sub") == "OWN\n"
        await trio.sleep(0.02)
        put(root, {"server.key": "USERS"})
        assert "USERS" not in await output_of(shell, "cat server.key")


@pytest.mark.parametrize("version", ["2", "3", "4"])
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
async def test_a_hidden_file_is_unchanged_in_every_format_of_the_index(root, version, hashes):
    files = {"a" * 200: "", "app/.env": "TOKEN=secret\n", "app/.envelope": "one\n", "app/.enter": ""}
    git(put(root, files), "init", "-q", f"--object-format={hashes}")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "first")
    git(root, "update-index", "--skip-worktree", *(["app/.enter"] if version != "2" else []))
    git(root, "update-index", "--index-version", version)
    put(root, {"app/.envelope": "two\n"})
    async with shell_in(root) as shell:
        assert await output_of(shell, "git diff --name-only") == "app/.envelope\n"


async def test_git_does_not_take_a_hidden_file_for_an_edit(root):
    repository(root, {".env": "HELD", "private/a": "HELD", "app/.env": "HELD", "private.txt": "old", "a": "old"})
    async with shell_in(put(root, {"private.txt": "new"}), rules=Rules(deny=["read(private/)"])) as shell:
        assert await output_of(shell, "git diff --name-only") == "private.txt\n"
        git(root, "add", "private.txt")
        assert await output_of(shell, "git status -s") == "M  private.txt\n"
    assert git(root, "ls-files", "-v", ".env") == "H .env\n"


async def test_a_link_named_like_a_secret_blanks_no_file_for_the_verifiers(root):
    (put(root, {"check.sh": "exit 3"}) / ".env").symlink_to("check.sh")
    async with shell_in(root) as shell:
        assert (await shell.verify(Check("sh check.sh"))).status == 3


@pytest.mark.parametrize("rule", ["read(grade/a.sh)", "read(grade/**)"])
async def test_a_check_never_passes_because_its_files_are_hidden(root, rule):
    put(root, {"grade/a.sh": "echo GRADED; exit 3", "all.sh": "for f in $(find . -name a.sh); do sh $f || exit; done"})
    named, unnamed = Check("sh grade/a.sh"), Check("sh all.sh")
    async with shell_in(root, rules=Rules(deny=[rule]), checks=[named, unnamed]) as shell:
        assert (await shell.verify(named)).status == 3
        for exit in await shell.verify(unnamed), await shell.verify(Check("cat grade/a.sh")):
            assert (exit.status != 0, "GRADED" in exit.output, "forbid reading" in exit.output) == (True, False, True)
        assert (await shell.run("sh grade/a.sh", 20)).status not in (0, 3)


async def test_a_denied_write_is_denied_to_programs_too(root):
    put(root, {"src/a": "", "docs/a": ""})
    async with shell_in(root, rules=Rules(deny=["write(docs/**)"])) as shell:
        await shell.run("touch src/b docs/b; mv docs moved", 20)
    assert sorted(str(path.relative_to(root)) for path in root.glob("*/*")) == ["docs/a", "src/a", "src/b"]


async def test_the_home_shows_its_tools_and_never_its_secrets(root, tmp_path):
    files = {".pyenv/a": "TOOL\n", "diary": "DIARY\n", ".ssh/a": "KEY\n", ".cargo/credentials.toml": "KEY\n"}
    env = {"HOME": str(put(tmp_path / "home", files))}
    line = "cd; cat .pyenv/a diary .ssh/a .cargo/credentials.toml 2>/dev/null | grep -v '#'"
    async with shell_in(root, env=env) as shell:
        assert await output_of(shell, line) == "TOOL\n"
    async with shell_in(root, env=env, readable=[tmp_path / "home"]) as shell:
        assert await output_of(shell, line) == "TOOL\nDIARY\n"


@pytest.mark.parametrize("home", ["/dev/null", "/dev/null/below", "relative"])
async def test_commands_run_for_an_account_whose_home_is_no_folder(root, home):
    async with shell_in(root, env={"HOME": home}) as shell:
        assert await output_of(shell, "cd && echo ran") == "ran\n"


async def test_the_workspace_cannot_point_the_sandbox_at_other_files(root, tmp_path):
    put(tmp_path, {"other/bin/python": "OTHER", "other/lib/a": "OTHER", "work/.venv/pyvenv.cfg": "", "work/a": "OWN"})
    put(root, {".git": f"gitdir: {tmp_path}/other/lib"})
    (root / ".venv/bin").symlink_to(tmp_path / "other/bin")
    (root / "data").symlink_to(tmp_path / "other")
    async with shell_in(root, env={"PATH": f"{root}/.venv/bin:{os.defpath}"}, readable=["data"]) as shell:
        assert await output_of(shell, "cat a ../other/*/* 2>/dev/null; true") == "OWN"


async def test_another_workspace_is_hidden_even_inside_what_is_shown(root, tmp_path):
    put(tmp_path, {"theirs/a": "THEIRS", "common/a": "COMMON"})
    async with shell_in(root, readable=[tmp_path], hidden=[tmp_path / "theirs", root]) as shell:
        assert await output_of(shell, "cat ../*/a") == "COMMON"


async def test_a_callers_check_may_name_a_script_outside(root, tmp_path):
    check = Check(["sh", "-c", f"sh {put(tmp_path, {'grade.sh': 'echo graded'})}/grade.sh"])
    async with shell_in(root, checks=[check]) as shell:
        assert (await shell.verify(check)).output == "graded\n"
    async with shell_in(root) as shell:
        assert "`readable`" in (await shell.verify(check)).output


@pytest.mark.parametrize("granted", [False, True])
async def test_there_is_network_only_when_granted(root, granted):
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with shell_in(root, network=granted) as shell:
            await shell.start("true")  # a run with jobs has a network of its own, which is no wider
            exit = await shell.run(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}", 20)
    assert (exit.status == 0, "`network` setting" in exit.output) == (granted, not granted)


async def test_scratch_space_lasts_for_the_run_and_a_verifier_shares_only_the_caches(root):
    look = "cat /tmp/note ~/.cache/note ~/note 2>/dev/null; true"
    async with shell_in(root) as shell:
        await shell.run("echo tmp > /tmp/note; echo cache > ~/.cache/note; echo home > ~/note; mkdir -m 0 /tmp/x", 20)
        assert await output_of(shell, look) == "tmp\ncache\n"
        assert (await shell.verify(Check(["sh", "-c", look]))).output == "cache\n"
        scratch = shell._launcher._planner.scratch
        assert scratch.exists()
    assert not scratch.exists()


async def test_a_checks_variables_reach_the_check_and_not_bubblewrap(root):
    async with shell_in(root) as shell:
        output = (
            await shell.verify(Check("true", env={"LD_DEBUG": "libs"}))
        ).output  # each loader that obeys it speaks
        assert "transferring control: true" in output
        assert "bwrap" not in output
        assert (await shell.verify(Check("true", env={"A": "b\0--share-net"}))).error == "sandbox_error"


async def test_too_many_files_to_hide_is_a_refusal(root, monkeypatch):
    monkeypatch.setattr("quintet.environments.bubblewrap.mount_planner.MAX_MOUNTS", 200)
    put(root, {f"keys/{number}.key": "" for number in range(200)})
    async with shell_in(root) as shell:
        assert (await shell.verify(Check("true"))).error == "sandbox_error"
    async with shell_in(root, rules=Rules(deny=["read(keys)"])) as shell:
        assert (await shell.verify(Check("true"))).status == 0


async def test_git_works_in_a_subfolder_and_in_a_worktree(root, tmp_path):
    put(repository(root, {"sub/a": ""}), {".env": "HELD"})
    git(root, "worktree", "add", "-q", tmp_path / "tree")
    for folder in root / "sub", tmp_path / "tree", tmp_path / "tree/sub":
        async with shell_in(folder) as shell:
            assert (
                await output_of(shell, "git log --format=%s; grep -s HELD ../.env; git tag t 2>&-; git tag")
                == "first\n"
            )


@pytest.mark.parametrize("inside", [True, False])
async def test_pytest_works_from_a_virtual_environment(root, tmp_path, inside):
    put(root, {"test_a.py": "def test_a(tmp_path): (tmp_path / 'a').touch()"})
    folder = root / ".venv" if inside else tmp_path / "venv"
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name in "pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments":
        shutil.copytree(Path(importlib.import_module(name).__file__).parent, site / name)
    shutil.copy(Path(pytest.__file__).parent.parent / "py.py", site)
    async with shell_in(root, env={"PATH": f"{folder}/bin:{os.defpath}"}) as shell:
        assert "1 passed" in (await shell.verify(Check("python -m pytest -q"))).output


NODE = {"package.json": '{"scripts": {"test": "node a.js"}}', "a.js": "console.log('1 passed')"}
RUST = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\ndoctest = false',
    "src/lib.rs": "#[test] fn a() {}",
}


@pytest.mark.parametrize(("program", "files"), [("npm", NODE), ("cargo", RUST)])
async def test_other_test_commands_work_with_no_set_up(root, program, files):
    if not shutil.which(program) or subprocess.run([program, "--version"], capture_output=True).returncode:
        pytest.skip(f"needs {program}")
    async with shell_in(put(root, files)) as shell:
        exit = await shell.verify(Check([program, "test"]))
    assert (exit.status, "1 passed" in exit.output) == (0, True), exit.output


@pytest.mark.parametrize("named", [True, False])
async def test_git_knows_the_users_name_and_ignore_list_and_none_of_their_tokens(root, empty_home, named):
    config = '[user]\nname = "Ada \\"L\\" K"\nemail = a@example.org\n[github]\ntoken = HELD\n'
    ignore_list = "my ignores" if named else ".config/git/ignore"
    put(empty_home, {".gitconfig": config + "[core]\nexcludesFile = ~/my ignores\n" * named, ignore_list: "*.mine"})
    put(repository(root, {"a": ""}), {"notes.mine": "", "junk": ""})
    commit = "git clean -fq; cd /tmp; git init -q a; cd a; git commit -q --allow-empty -m a; git log --format=%an"
    async with shell_in(root) as shell:
        assert (await output_of(shell, commit)).endswith('Ada "L" K\n')
        assert await output_of(shell, "git config --global a.b c; git config a.b; git config github.token") == "c\n"
        assert (await shell.verify(Check("git config a.b"))).status == 1
    assert sorted(os.listdir(root)) == [".git", "a", "notes.mine"]


async def test_a_git_config_that_the_model_can_write_shows_no_file(root, empty_home):
    put(root, {"gitconfig": "[core]\nexcludesFile = ~/diary"})
    (put(empty_home, {"diary": "HELD"}) / ".gitconfig").symlink_to(root / "gitconfig")
    async with shell_in(root) as shell:
        assert await output_of(shell, "grep -s HELD ~/diary") == ""


async def test_a_cache_is_not_set_to_a_place_that_is_absent(root):
    env = {"UV_CACHE_DIR": "/var/cache/uv", "npm_config_cache": str(root / "npm"), "NO_CACHE": "1"}
    async with shell_in(root, env=env) as shell:
        assert await output_of(shell, "echo $UV_CACHE_DIR,$npm_config_cache,$NO_CACHE") == f",{root}/npm,1\n"


async def test_editable_installs_show_their_source_and_nothing_beside_it(root, tmp_path):
    mapping = {name: str(tmp_path / "flat" / name) for name in ("package", "module")}
    site = {"a.pth": f"{tmp_path}/src\n", "__editable___flat_0_finder.py": f"MAPPING: dict[str, str] = {mapping}"}
    put(tmp_path / "conda/lib/python3.11/site-packages", site)
    put(tmp_path, {"src/a.py": "1", "flat/package/b.py": "2", "flat/module.py": "3", "flat/notes.py": "HELD"})
    async with shell_in(root, env={"CONDA_PREFIX": str(tmp_path / "conda")}) as shell:
        assert await output_of(shell, "cat ../src/*.py ../flat/*/*.py ../flat/*.py") == "123"


@pytest.mark.parametrize("granted", [True, False])
async def test_the_environment_that_quintet_runs_from_is_read_only_unless_granted(root, monkeypatch, granted):
    put(root, {"tools/.venv/pyvenv.cfg": ""})
    monkeypatch.setattr("sys.prefix", str(root / "tools/.venv"))
    async with shell_in(root, writable=["tools/.venv"] * granted) as shell:
        await shell.run("touch tools/.venv/a.pth || mv tools moved; touch tools/free", 60)
    assert ((root / "tools/.venv/a.pth").exists(), (root / "tools/free").exists()) == (granted, True)
