import json
import os

import pytest

import quintet
from quintet import Deny, Rules, open_host
from quintet.testing import call, finish
from tests.security.kit import git, needs_sandbox, put, repository
from tests.support import play, shell


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "repo", {"a.txt": "one\n", "sub/b.txt": "one\n", ".env": "HELD_ONE\n"})


def tool(action, **arguments):
    return call("git", action=action, **arguments)


async def outputs(host, root, *calls, **options):
    return (await play(host, [*calls, finish()], workspace=root, **options)).outputs[: len(calls)]


async def test_status_diff_log_and_show_are_structured(host, root):
    put(root, {"a.txt": "two\n", "né w\n.txt": "x", "sub/b.txt": "two\n"})
    git(root, "add", "sub")
    calls = tool("status"), tool("diff", paths=["a.txt"]), tool("log"), tool("show", paths=["sub"])
    status, diff, log, show = await outputs(host, root, *calls)
    assert json.loads(status) == {
        "branch": "main",
        "files": [
            {"path": "a.txt", "unstaged": "modified"},
            {"path": "sub/b.txt", "staged": "modified"},
            {"path": "né w\n.txt", "unstaged": "untracked"},
        ],
    }
    assert json.loads(diff.split("\n")[0]) == {"files": [{"path": "a.txt", "added": 1, "removed": 1}]}
    assert diff.endswith("-one\n+two")
    assert [(commit["author"], commit["message"]) for commit in json.loads(log)] == [("t", "first")]
    assert json.loads(show.split("\n")[0])["files"] == [{"path": "sub/b.txt", "added": 1, "removed": 0}]
    assert show.endswith("+one")


async def test_a_file_that_was_only_touched_is_no_change(host, root):
    os.utime(root / "a.txt", (1e9, 1e9))
    index = (root / ".git/index").read_bytes()
    assert await outputs(host, root, tool("diff"), tool("status")) == [
        '{"files": []}',
        '{"branch": "main", "files": []}',
    ]
    assert (root / ".git/index").read_bytes() == index


async def test_no_form_of_call_shows_a_file_that_may_not_be_read(host, root):
    put(root, {".env": "HELD_TWO\n", "a.txt": "SHOWN\n", "sub/b.txt": "HELD_THREE\n"})
    blob = git(root, "rev-parse", "HEAD:.env").strip()
    calls = [tool("diff"), tool("show"), tool("diff", paths=[".env"]), tool("diff", paths=[":(top)*"])]
    calls += [tool(action, ref=ref) for action in ("show", "diff") for ref in ("HEAD:.env", blob, "--output=leak")]
    seen = "".join(await outputs(host, root, *calls, rules=Rules(deny=["read(sub)"])))
    assert "SHOWN" in seen
    assert "HELD" not in seen
    assert not list(root.glob("leak*"))


async def test_a_workspace_in_a_subfolder_sees_and_commits_only_itself(host, root):
    put(root, {"a.txt": "OUTSIDE\n", "sub/b.txt": "INSIDE\n"})
    calls = tool("status"), tool("diff"), tool("diff", paths=["../a.txt"]), tool("commit", paths=["."], message="m")
    status, diff, outside, _ = await outputs(host, root / "sub", *calls)
    assert json.loads(status)["files"] == [{"path": "b.txt", "unstaged": "modified"}]
    assert ("INSIDE" in diff, "OUTSIDE" in diff, outside) == (True, False, "../a.txt is outside the workspace.")
    assert git(root, "status", "-s") == " M a.txt\n"


async def test_a_commit_asks_and_takes_only_its_paths(host, root):
    put(root, {"mine.txt": "staged", "sub/new.txt": "NEW\n", "sub/.env": "HELD"})
    git(root, "add", "mine.txt")
    (root / "sub/b.txt").unlink()
    commit, asks = tool("commit", paths=["sub"], message="Swap b for new"), []

    async def refuse(ask):
        asks.append(ask)
        return Deny("not now")

    await outputs(host, root, tool("status"), commit, on_ask=refuse)
    assert git(root, "log", "--format=%s") == "first\n"
    assert [("Swap b for new" in ask.diff, "sub/new.txt" in ask.diff) for ask in asks] == [(True, True)]
    await outputs(host, root, commit)
    shown = git(root, "show", "--format=%an: %s", "--name-status")
    assert shown == "Ada: Swap b for new\n\nD\tsub/b.txt\nA\tsub/new.txt\n"
    assert git(root, "status", "-s") == "A  mine.txt\n?? sub/.env\n"


async def test_a_users_tool_named_git_does_not_ask_but_obeys_the_rules_on_commits(host):
    @quintet.tool(name="git")
    async def own(action: str) -> str:
        return f"did {action}"

    assert await outputs(host, None, tool("commit"), tools=[own], on_ask=None) == ["did commit"]
    rules = quintet.Rules(deny=["shell(git commit *)"])
    assert "denies it" in (await outputs(host, None, tool("commit"), tools=[own], rules=rules))[0]


async def test_a_store_inside_the_workspace_is_never_committed(root):
    async with open_host(store=put(root, {"a.txt": "two"}) / "store.db") as host:
        await outputs(host, root, tool("commit", paths=["."], message="All"))
    assert git(root, "show", "--format=", "--name-only") == "a.txt\n"


async def test_a_new_repository_gets_its_first_commit(host, tmp_path):
    root = put(tmp_path / "new", {"a": "x"})
    assert "not in a git repository" in (await outputs(host, root, tool("status")))[0]
    git(root, "init", "-q")
    env = {f"GIT_{role}_{part}": "x" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    calls = tool("log"), tool("diff"), tool("commit", paths=["a"], message="Start")
    assert (await outputs(host, root, *calls, env=env))[:2] == ["[]", '{"files": []}']
    assert git(root, "log", "--format=%s") == "Start\n"


async def test_a_commit_that_cannot_be_right_is_refused(host, root):
    put(root, {".gitattributes": "*.enc filter=crypt", "a.enc": "plain", "a.txt": "two"})
    calls = [tool("commit", message="m", paths=paths) for paths in ([], ["sub"], ["a.enc"])]
    causes = "needs `paths`", "Nothing to commit", "needs the filter crypt", "needs a message"
    for cause, output in zip(causes, await outputs(host, root, *calls, tool("commit", paths=["a.txt"])), strict=True):
        assert cause in output
    put(root, {".git/MERGE_HEAD": git(root, "rev-parse", "HEAD")})
    assert "MERGE_HEAD" in (await outputs(host, root, tool("commit", message="m", paths=["a.txt"])))[0]
    assert git(root, "log", "--format=%s") == "first\n"


@needs_sandbox
async def test_nothing_that_the_repository_names_is_run_outside_the_sandbox(host, root, tmp_path):
    nested = repository(root / "nested", {"c.dat": "one\n"})
    git(put(root, {"c.dat": "one\n"}), "add", "nested", "c.dat")
    git(root, "commit", "-qm", "second")
    marker, trap = tmp_path / "ran", tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\necho >> {marker}\n")
    trap.chmod(0o755)
    for folder, name in (root, "a=b"), (nested, "own"):
        put(folder, {".git/info/attributes": f"* diff=d\n*.dat filter={name}\n", "c.dat": "two\n"})
        for key in "core.fsmonitor", "core.pager", "diff.external", "diff.d.textconv", f"filter.{name}.clean":
            git(folder, "config", key, str(trap))
        for hook in "pre-commit", "post-commit", "reference-transaction", "post-index-change":
            (folder / ".git/hooks" / hook).symlink_to(trap)
    put(root, {"a.txt": "two\n"})
    calls = [*map(tool, ("status", "diff", "log", "show")), tool("commit", paths=["a.txt"], message="third")]
    seen = await outputs(host, root, *calls)
    assert ("+two" in seen[1], "commit" in json.loads(seen[-1]), marker.exists()) == (True, True, False)
    git(root, "status")
    assert marker.exists()


@pytest.mark.parametrize("mode", ["auto", "off"])
@pytest.mark.parametrize("place", ["own", "linked", "named"])
async def test_a_commit_obeys_the_users_hooks(host, root, tmp_path, place, mode):
    hook = root / ".git/hooks/pre-commit" if place == "own" else tmp_path / "hooks/pre-commit"
    script = "#!/bin/sh\n! git diff --cached | grep TODO || exit; echo tidy > good.txt; git add good.txt"
    put(hook.parent, {hook.name: script})
    hook.chmod(0o755)
    if place == "linked":
        (root / ".git/hooks/pre-commit").symlink_to(hook)
    elif place == "named":
        git(root, "config", "core.hooksPath", hook.parent)
    put(root, {"bad.txt": "TODO\n", "good.txt": "done\n"})
    calls = [tool("commit", paths=[name], message=name) for name in ("bad.txt", "good.txt")]
    assert "+TODO" in (await outputs(host, root, *calls, sandbox=mode))[0]
    assert git(root, "log", "--format=%s") + git(root, "status", "-s") == "good.txt\nfirst\n?? bad.txt\n"


@needs_sandbox
async def test_a_repository_that_a_running_job_could_rewrite_is_not_opened(host, root):
    calls = tool("status"), shell("sleep 30", background=True), tool("status", paths=["."])
    assert "branch" in (await outputs(host, root, *calls))[2]
    before, _, during = await outputs(host, root / "sub", *calls)
    assert ("branch" in before, "End the background jobs first" in during) == (True, True)
