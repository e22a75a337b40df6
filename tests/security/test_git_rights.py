"""Git inside the sandbox: what a command may change, and what history shows."""

import os
import shutil

import pytest

from quintet.environments.bubblewrap.git import history
from quintet.permissions.rules import Rules
from quintet_actors.ports.commands import Rights
from tests.security.kit import environment_in, git, needs_sandbox, output_of, put, repository, shell_in

pytestmark = needs_sandbox
PRIVATE = Rules(deny=["read(private/**)"])


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "work", {"a": "one\n", "b": "one\n"})


async def with_git(shell, line, **more):
    return (await shell.run(line, 60, rights=Rights(git=True, **more))).output


def commit(root, files, message="more"):
    git(put(root, files), "add", "-Af")
    git(root, "commit", "-qm", message)


async def test_branching_moving_stashing_and_committing_reach_the_repository(root):
    async with shell_in(root) as shell:
        await with_git(shell, "git switch -qc topic/x && git mv b c && echo two > a && git stash -q")
        assert (git(root, "status", "-s"), git(root, "stash", "list").count("\n")) == ("", 1)
        await with_git(shell, "git stash pop -q --index && git commit -qam Second && git commit -q --amend -m Third")
        await with_git(shell, "git branch spare")
        assert await with_git(shell, "git branch -qD spare; echo x > a; git restore a; git branch -m topic") == ""
    assert git(root, "log", "--format=%an %s%d") == "Ada Third (HEAD -> topic)\nt first (main)\n"
    assert git(root, "status", "-s") + git(root, "stash", "list") + git(root, "fsck", "--no-dangling") == ""
    assert not list((root / ".git").rglob("*.lock"))


@pytest.mark.parametrize("verb", ["merge", "rebase"])
async def test_a_conflict_is_finished_in_a_later_command(root, verb):
    git(root, "switch", "-qc", "other")
    commit(root, {"a": "theirs\n"})
    git(root, "switch", "-q", "main")
    commit(root, {"a": "ours\n"}, "ours")
    async with shell_in(root) as shell:
        assert "CONFLICT" in await with_git(shell, f"git {verb} other")
        assert git(root, "status", "-s") == "UU a\n"
        assert "Put back" not in await with_git(shell, f"echo both > a; git add a; git {verb} --continue")
    assert git(root, "status") == "On branch main\nnothing to commit, working tree clean\n"
    assert git(root, "show", "HEAD:a") == "both\n"


async def test_nothing_that_git_would_run_later_is_kept(root):
    commit(root, {"a": "two\n"})
    config = (root / ".git/config").read_text()
    line = """git config core.fsmonitor PLANTED; echo PLANTED | tee .git/hooks/pre-push .git/info/attributes
    git init -q sub; git -C sub -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; git add sub
    mkdir .git/rebase-merge; echo 'exec PLANTED' > .git/rebase-merge/git-rebase-todo; ln -s /etc .git/refs/PLANTED
    echo ../PLANTED | tee .git/rebase-merge/strategy .git/config.worktree .git/objects/info/alternates .git/commondir"""
    async with shell_in(root) as shell:
        output = await with_git(shell, line)
    assert "config are not kept" in output
    assert (root / ".git/config").read_text() == config
    files = [path for path in (root / ".git").rglob("*") if not path.is_dir() or path.is_symlink()]
    assert [path for path in files if "PLANTED" in path.name or b"PLANTED" in path.read_bytes()] == []
    assert git(root, "ls-files") == "a\nb\n"


@pytest.mark.parametrize(
    "line",
    [
        "git branch -D mine",
        "git tag -d v1",
        "git stash clear",
        "git stash drop 'stash@{1}'",
        "git reset --hard HEAD~",
        "git branch -f mine HEAD~",
        "rm -rf .git/refs/*/* .git/logs",
    ],
)
async def test_the_users_refs_and_stashes_go_only_with_their_leave(root, line):
    commit(root, {"a": "two\n"})
    git(root, "branch", "mine")
    git(root, "tag", "v1")
    for text in "older", "newer":
        git(put(root, {"a": text}), "stash", "push", "-m", text)

    def state():
        return git(root, "for-each-ref") + git(root, "stash", "list")

    before = state()
    async with shell_in(root) as shell:
        assert 'git="drop"' in await with_git(shell, line)
        assert state() == before
        await with_git(shell, line, drop=True)
    assert state() != before


async def test_pre_commit_may_lock_the_index_and_changes_nothing(root):
    put(root, {"a": "two\n", "pre-commit": "git add a && git write-tree >/dev/null && echo locked"})
    async with shell_in(root) as shell:
        assert await output_of(shell, "sh pre-commit run") == "locked\n"
        assert await output_of(shell, "git status -s -uno") == " M a\n"


async def test_wrecking_the_git_folder_harms_nothing(root):
    async with shell_in(root) as shell:
        assert "as before" in await with_git(shell, "rm -rf .git/* 2>/dev/null")
    assert git(root, "log", "--format=%s") + git(root, "status", "-s") == "first\n"


async def test_a_hidden_file_is_never_staged_stashed_or_overwritten(root):
    commit(root, {".env": "OLD\n", "private/a": "OLD\n"})
    mine = {".env": "MINE\n", "private/a": "MINE\n", "private/new": "MINE\n", "app/.env": "MINE\n"}
    async with shell_in(put(root, mine), rules=PRIVATE) as shell:
        assert await with_git(shell, "echo two > a; git stash -qu && git stash pop -q && git reset -q --hard") == ""
        await with_git(
            shell,
            "git stash -a; git checkout -- .; git clean -fdx; git add -f .env app/.env; git rm -r --cached private",
        )
        await with_git(shell, "echo three > a; git add -A; git commit -qam All")
    assert {name: (root / name).read_text() for name in mine} == mine
    assert git(root, "show", "--format=%s", "--name-only") == "All\n\na\n"
    assert git(root, "status", "-s") == " M .env\n M private/a\n?? app/\n?? private/new\n"


async def test_a_hidden_file_of_another_branch_is_not_checked_out_as_its_stand_in(root):
    git(root, "switch", "-qc", "other")
    commit(root, {".env": "HELD\n"})
    git(root, "switch", "-q", "main")
    async with shell_in(root) as shell:
        assert "not checked out: .env" in await with_git(shell, "git switch other")
        await with_git(shell, "echo two > a; git add -A; git commit -qm Two")
    assert (git(root, "show", "HEAD:.env"), (root / ".env").exists()) == ("HELD\n", False)


async def test_init_makes_a_repository_without_the_commands_settings_or_the_secrets(tmp_path, empty_home):
    put(empty_home, {".gitconfig": "[user]\nname = Ada\nemail = a@example.org\n"})
    root = put(tmp_path / "new", {"a": "", ".env": "HELD"})
    async with shell_in(root) as shell:
        await with_git(shell, "git init -qb trunk && git add -A && git commit -qm Start; git config core.pager PLANTED")
        assert await output_of(shell, "git log --format=%s%d --name-only") == "Start (HEAD -> trunk)\n\na\n"
    assert "PLANTED" not in (root / ".git/config").read_text()


@pytest.mark.parametrize("packed", [False, True])
async def test_history_holds_nothing_that_is_hidden(root, packed):
    commit(root, {".env": "HELD_1\n", "gone/.env": "HELD_2\n", "private/a": "HELD_3\n", "private/same": "one\n"})
    shutil.rmtree(root / "gone")
    commit(root, {"a": "SHOWN\n"})
    git(put(root, {"staged.env": "HELD_4\n"}), "add", "staged.env")
    git(root, "reset", "-q")
    git(root, "remote", "add", "origin", "https://me:HELD_5@example.org/a.git")
    git(root, "config", "http.extraHeader", "Authorization: Bearer HELD_6")
    if packed:
        git(root, "gc", "-q")
    look = (
        "git log -p --all; git show HEAD:.env; git cat-file --batch-all-objects --batch; git config -l; cat .git/config"
    )
    async with shell_in(root, rules=PRIVATE) as shell:
        seen = await output_of(shell, look) + await with_git(shell, look)
        commit(root, {"later.env": "HELD_7\n", "a": "LATER\n"})
        seen += await output_of(shell, look)
        assert (
            await output_of(shell, "git show HEAD:b; git remote get-url origin") == "one\nhttps://example.org/a.git\n"
        )
        await with_git(shell, "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:.env),c; git commit -m c")
        seen += await output_of(shell, look) + (await (await shell.git(contents=True)).run("show", "HEAD")).decode()
    assert ("+SHOWN" in seen, "+LATER" in seen, "HELD" in seen) == (True, True, False)
    assert git(root, "fsck", "--no-dangling") == ""


async def test_old_copies_of_history_make_room_for_new_ones(tmp_path, empty_home, monkeypatch):
    monkeypatch.setattr(history, "MAX_KEPT_BYTES", 0)
    monkeypatch.setattr(history, "IN_USE_SECONDS", 0)
    for name in "older", "newer":
        async with shell_in(repository(tmp_path / name, {".env": name})) as shell:
            assert await output_of(shell, "git log --format=%s") == "first\n"
    assert len(list(empty_home.glob("history/*/objects-*"))) == 1


async def test_a_nested_repository_hides_its_history_too(root):
    repository(root / "nested", {".env": "HELD\n", "a": "SHOWN\n"})
    async with shell_in(root) as shell:
        seen = await output_of(shell, "git -C nested log -p")
        assert await output_of(shell, "git -C nested status -s") == ""
        await with_git(shell, "git -C nested switch -qc topic")
    assert ("SHOWN" in seen, "HELD" in seen) == (True, False)
    assert git(root / "nested", "branch", "--show-current") == "topic\n"


@pytest.mark.parametrize("kind", ["worktree", "link", "pointer", "subfolder", "borrowing"])
async def test_git_works_wherever_its_folder_is(root, tmp_path, kind):
    commit(root, {"sub/a": "one\n", ".env": "HELD\n"})
    place = {"worktree": tmp_path / "tree", "subfolder": root / "sub", "borrowing": tmp_path / "clone"}.get(kind, root)
    if kind == "worktree":
        git(root, "worktree", "add", "-q", place)
    elif kind == "link":
        (root / ".git").symlink_to((root / ".git").rename(tmp_path / "apart.git"))
    elif kind == "pointer":
        git(root, "init", "-q", "--separate-git-dir", tmp_path / "apart.git")
    elif kind == "borrowing":
        git(root, "clone", "-q", "--shared", "-c", "user.name=a", "-c", "user.email=a@b", root, place)
    async with shell_in(put(place, {"a": "two\n"})) as shell:
        assert await output_of(shell, "git status -s; git log -p | grep HELD; true") == " M a\n"
        assert await with_git(shell, "git switch -qc topic && git commit -qam Two") == ""
    assert git(place, "log", "-1", "--format=%s%d") + git(place, "status", "-s") == "Two (HEAD -> topic)\n"


async def test_a_worktree_in_the_workspace_opens_no_way_into_history(root):
    commit(root, {"private/a": "HELD\n", ".env": "HELD\n"})
    git(root, "worktree", "add", "-qb", "old", "tree", "HEAD~")
    async with shell_in(root, rules=PRIVATE) as shell:
        assert "HELD" not in await output_of(shell, "git log -p; git -C tree log -p main")
        assert "Read-only" in await with_git(shell, "git -C tree merge main")


async def test_git_leaves_the_rest_of_the_checkout_alone(root):
    commit(root, {"pkg/sub/a": "one\n"})
    put(root, {"a": "mine\n", "pkg/new": "mine\n", "pkg/sub/a": "two\n", "pkg/sub/new": ""})
    async with shell_in(root / "pkg/sub") as shell:
        assert await with_git(shell, "git stash -qu && cat a && git stash pop -q") == "one\n"
        assert await with_git(shell, "git add -A && git commit -qm Two") == ""
    assert git(root, "status", "-s") == " M a\n?? pkg/new\n"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
async def test_git_reads_a_repository_of_another_owner(root):
    os.chown(root, 12345, 12345)
    async with shell_in(root) as shell:
        assert await output_of(shell, "git log --format=%s") == "first\n"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_lfs_files_are_unchanged_and_can_be_committed(root):
    git(root, "lfs", "install")
    git(root, "lfs", "track", "*.bin")
    commit(root, {"w.bin": "weights"})
    os.utime(root / "w.bin", (1e9, 1e9))
    async with shell_in(root) as shell:
        assert await output_of(shell, "git status -s") == ""
        assert await (await shell.git()).fields("status", "-s") == []
        await with_git(shell, "echo new > w.bin; git commit -qam New")
        assert await with_git(shell, "git switch -qd HEAD~; cat w.bin") == "weights"
    git(root, "switch", "-q", "main")
    assert (root / "w.bin").read_text() == "new\n"


async def test_a_view_keeps_its_commits_to_itself(root):
    commit(root, {".env": "HELD\n"})
    async with environment_in(root) as environment, environment.view(await environment.files.snapshot(None)) as view:
        assert "HELD" not in await output_of(view.commands, "git log -p")
        assert await with_git(view.commands, "git switch -qc topic; echo two > a; git commit -qam Two") == ""
        assert await output_of(view.commands, "git log -1 --format=%s%d; git status -s") == "Two (HEAD -> topic)\n"
    assert git(root, "branch") + git(root, "status", "-s") == "* main\n"
