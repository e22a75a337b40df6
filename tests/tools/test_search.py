import os
import shutil

import pytest

import quintet
from quintet.testing import call, finish
from quintet.tools import search


@pytest.fixture(params=["ripgrep", "python"])
def either_engine(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr("quintet.environments.search.find_program", lambda name, root: None)
    elif not shutil.which("rg"):
        pytest.skip("needs ripgrep")


def grep(pattern, **more):
    return call("grep", pattern=pattern, **more)


def glob(pattern, **more):
    return call("glob", pattern=pattern, **more)


async def outputs(project, *calls, **options):
    return (await project.play([*calls, finish()], **options)).outputs[: len(calls)]


async def test_globs_find_what_a_model_means(project):
    project.put(dict.fromkeys(["src/a.ts", "src/ui/b.tsx", "src/ui/[id]/c.ts", "built/d.ts", ".ci/e.ts"], ""))
    project.put({".gitignore": "built/"})
    cases = {
        glob("*.ts"): ".ci/e.ts src/a.ts src/ui/[id]/c.ts",
        glob("src/*"): "src/a.ts src/ui/",
        glob("./*.py"): "calc.py check.py",
        glob("src/**/[ab].{ts,tsx}"): "src/a.ts src/ui/b.tsx",
        glob("{src,.ci}/*.ts"): ".ci/e.ts src/a.ts",
        glob("ui/[id]/*", path="src"): "src/ui/[id]/c.ts",
        glob(f"{project.root}/src/a.ts"): "src/a.ts",
        glob("*.ts", path="built"): "built/d.ts",
        glob("built/*"): "built/d.ts",
    }
    assert await outputs(project, *cases) == [paths.replace(" ", "\n") for paths in cases.values()]


async def test_grep_gives_paths_lines_and_text_in_order(project, either_engine):
    project.put(
        {"b/c d": b"\xef\xbb\xbfHit\r\nmiss\r\nhit\r\n", "a": b"hit caf\xe9", ".hidden": "-hit", "bin": b"hit\0"}
    )
    found = await outputs(
        project, grep("(?i)^hit$"), grep("hit "), grep("-hit"), grep("hit", path="b"), grep("nothing")
    )
    assert found[:4] == ["b/c d:1:Hit\nb/c d:3:hit", "a:1:hit café", ".hidden:1:-hit", "b/c d:3:hit"]
    assert found[4].startswith("No matches")


async def test_searches_skip_the_ignored_the_secret_and_the_outside(project, either_engine):
    project.put(
        dict.fromkeys(["plain", "a.log", ".env", "private/a", "../outside/a", ".git/a", "__pycache__/a"], "TOKEN")
    )
    for name, target in {"out": "../outside", "alias": ".env"}.items():
        (project.root / name).symlink_to(target)
    calls = grep("TOKEN"), glob("{a,a.log,plain,.env}"), grep("TOKEN", path="out"), glob("out/*"), glob("../*")
    found = await outputs(project, *calls, rules=quintet.Rules(deny=["read(private/**)"]))
    assert found[:2] == ["plain:1:TOKEN", "plain"]
    assert all("outside the workspace" in output for output in found[2:])


async def test_a_file_that_is_named_and_allowed_is_searched(project, either_engine):
    project.put({".env": "TOKEN", "a.log": "TOKEN"})
    calls = grep("TOKEN", path=".env"), grep("TOKEN", path="a.log")
    assert await outputs(project, *calls) == [".env:1:TOKEN", "a.log:1:TOKEN"]
    assert "needs approval" in (await outputs(project, calls[0], on_ask=None))[0]


async def test_long_results_are_cut_and_say_so(project, either_engine):
    project.put({f"many/{n}.txt": "hit" for n in range(600)} | {"top.txt": "", "wide": "wide" * 100_000})
    paths, matches, wide = await outputs(project, glob("*.txt"), grep("hit"), grep("widewide"))
    assert paths.endswith("top.txt\n[101 more, deeper down. Narrow the search.]")
    assert "250 of 600" in matches
    assert len(wide) < 600


async def test_a_file_that_turns_binary_late_hides_no_other_match(project, either_engine):
    project.put({f"late{n}": b"hit\n" + b"x\n" * 100_000 + b"\0" for n in range(3)})
    assert (await outputs(project, grep("hit")))[0] == "late0:1:hit\nlate1:1:hit\nlate2:1:hit"


async def test_bad_searches_say_what_is_wrong(project, either_engine):
    os.mkfifo(project.root / "pipe")
    project.put({"bin": b"a\0"})
    calls = {"regex": grep("("), "No such": grep("a", path="nope"), "plain file": grep("a", path="pipe")}
    calls |= {"binary": grep("a", path="bin")}
    calls |= {"NUL": grep("\0"), "braces": glob("{a,b}" * 30), "No such file": glob("*", path="nope")}
    for words, output in zip(calls, await outputs(project, *calls.values()), strict=True):
        assert words in output


async def test_a_regex_that_never_ends_is_stopped(project, monkeypatch):
    monkeypatch.setattr("quintet.environments.search.find_program", lambda name, root: None)
    monkeypatch.setattr(search, "GREP_SECONDS", 0.7)
    project.put({"a": "a" * 100 + "!"})
    assert "stopped" in (await outputs(project, grep("(a+)+$")))[0]
