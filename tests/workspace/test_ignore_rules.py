import random

import pytest

from quintet.files.patterns import Glob, parse
from tests.workspace.trees import changed, contents, git, needs_git, put

FOLDERS = ["a", "b", "ab", "x.d"]
FILES = ["f.py", "g.log", "a.c", "[f]", "#h", "s p", "!n", "B"]
PARTS = [
    *FOLDERS,
    *FILES,
    "*",
    "*",
    "**",
    "**",
    "*.*",
    "*.py",
    "?",
    "a*",
    "*b*",
    "[a-f]*",
    "[!a]*",
    "[]f]*",
    "[f",
]
PARTS += [r"\#h", r"\!n", r"\[f]", "[[:upper:]]", "B  ", r"s\ p", "[z-a]", "[^/]*", "*.l?g", "[a-]", ""]


def random_list(draw):
    lines = (
        draw.choice(["", "", "!"]) + draw.choice(["", "", "/"]) + "/".join(parts) + draw.choice(["", "", "/"])
        for parts in (draw.choices(PARTS, k=draw.choice([1, 1, 2, 3])) for _ in range(draw.randint(1, 6)))
    )
    return draw.choice(["", "\ufeff"]) + draw.choice(["\n", "\r\n"]).join(lines)


async def seen(workspaces, root, protect=()):
    async with workspaces.open(root, protect) as folder:
        baseline = await folder.snapshot(None)
        return {change.path for change in await folder.changes(baseline.partition(".")[0] + ".", baseline)}


@needs_git
async def test_random_rules_hide_what_git_hides(root, workspaces):
    draw = random.Random(0)
    put(root, {"/".join([*draw.choices(FOLDERS, k=draw.randint(0, 3)), draw.choice(FILES)]): "" for _ in range(120)})
    git(root, "init")
    git(root, "--literal-pathspecs", "add", *draw.sample(sorted(contents(root)), 5))
    for _ in range(60):
        lists = {name: random_list(draw) for name in (".gitignore", "a/.gitignore", ".git/info/exclude")}
        put(root, lists)
        expected = set(git(root, "ls-files", "-zco", "--exclude-standard").split("\0")[:-1])
        assert await seen(workspaces, root) == expected, lists


@needs_git
async def test_lists_from_above_the_workspace_and_the_users_own_hold(root, workspaces, empty_home):
    put(empty_home, {".config/git/ignore": "*.swp"})
    put(root, {".gitignore": "/sub/built\n*.log\n/scratch"})
    put(root, dict.fromkeys(["sub/built", "sub/a.swp", "sub/a.log", "sub/kept.log", "sub/a", "scratch/a.log"], ""))
    git(root, "init")
    git(root, "add", "-f", "sub/kept.log")
    assert await seen(workspaces, root / "sub") == {"a", "kept.log"}
    assert await seen(workspaces, root / "scratch") == {"a.log"}


@needs_git
async def test_a_nested_repository_has_its_own_rules(root, workspaces):
    put(root, {".gitignore": "*.log", "inner/.gitignore": "*.o", "inner/a.log": "", "inner/a.o": "", "inner/b.o": ""})
    git(root / "inner", "init")
    git(root / "inner", "add", "-f", "b.o")
    assert await seen(workspaces, root) == {".gitignore", "inner/.gitignore", "inner/a.log", "inner/b.o"}


async def test_ignore_files_hold_without_git(root, workspaces, monkeypatch):
    monkeypatch.setenv("PATH", "")
    put(root, {".gitignore": "*.log", ".git/info/exclude": "*.o", "a.log": "", "a.o": ""})
    assert await seen(workspaces, root) == {".gitignore"}


async def test_a_file_cannot_be_hidden_by_changing_the_rules(root, workspaces):
    put(root, {".gitignore": "*.log", "old.log": ""})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {".gitignore": "*.py", "a.py": "", "new/.gitignore": "*", "new/b.py": ""})
        assert list(await changed(folder, baseline)) == [".gitignore", "a.py", "new/.gitignore", "new/b.py"]


@pytest.mark.parametrize(
    "glob", ["tests/", "tests", "tests/**", "./tests", "*.py", "{root}/tests", "tests/*/*.{{py,c}}"]
)
async def test_a_protected_glob_pulls_in_ignored_files(root, workspaces, glob):
    glob = glob.format(root=root)
    put(root, {".gitignore": "unit/\n*.log", "tests/unit/a.py": "1"})
    async with workspaces.open(root, [glob]) as folder:
        baseline = await folder.snapshot(None)
        put(root, {"tests/unit/a.py": "2", "tests/b/b.py": "", "c": "", "d.log": ""})
        changes = await folder.changes(baseline, await folder.snapshot(baseline))
    assert [(change.path, change.ignored, change.protected_by) for change in changes] == [
        ("c", False, ()),
        ("tests/b/b.py", False, (glob,)),
        ("tests/unit/a.py", True, (glob,)),
    ]


def test_a_glob_may_mean_its_brackets_literally():
    assert Glob("app/[id]/*.tsx").covers("app/[id]/page.tsx")
    assert Glob("app/[id]/*.tsx").covers("app/i/page.tsx")


def test_patterns_that_would_make_a_plain_regex_backtrack_end():
    assert parse("*a" * 40 + "*b\n" + "**/a/" * 40 + "b").verdict("a/" * 100 + "a" * 200) is None
