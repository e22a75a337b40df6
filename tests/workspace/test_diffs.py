import os
import random
import shutil

import pytest

from quintet.files import diffs
from quintet.files.diffs import Side, unified
from quintet.files.merge import merge
from quintet.files.snapshots import keeping
from tests.workspace.runs import a_run, patch
from tests.workspace.trees import contents, git, needs_git, put


def text(data):
    return Side(0o100644, data)


@needs_git
async def test_git_applies_the_diff_and_gets_the_same_files(root, workspaces, tmp_path, monkeypatch):
    monkeypatch.setattr(diffs, "MAX_MATCHED_LINES", 12)
    draw = random.Random(0)
    lines = ["a\n", "b\n", "é\r\n", "\n", "-- c\n", "\x0c\n", "end"]
    names = [*map(str, range(40)), "a b", 'q"\tx', "é/ü"]
    lines += [f"{n}\n" for n in range(20)]
    old = {name: draw.choices(lines, k=draw.randint(0, 60)) for name in names}
    put(root, {name: "".join(old[name]) for name in names} | {"gone": "x\n", "kind": "x\n", "mode": ""})
    shutil.copytree(root, tmp_path / "copy")
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        for name in names * 3:
            at = draw.randint(0, 60)
            old[name][at : at + draw.randint(0, 15)] = draw.choices(lines, k=draw.randint(0, 15))
        put(root, {name: "".join(old[name]) for name in names} | {"new": "x", "new empty": ""})
        (root / "gone").unlink()
        (root / "kind").unlink()
        (root / "kind").symlink_to("new")
        (root / "mode").chmod(0o755)
        put(tmp_path, {"patch": await folder.diff(baseline, await folder.snapshot(baseline))})
    git(tmp_path / "copy", "apply", "../patch")
    assert contents(tmp_path / "copy") == contents(root)


def test_small_changes_in_a_long_file_give_small_hunks():
    lines = [b"line %d\n" % n for n in range(50_000)]
    changed = [*lines[:10], b"first\n", *lines[10:40_000], *lines[43_000:]]
    diff = unified("a", text(b"".join(lines)), text(b"".join(changed))).splitlines()
    assert [line for line in diff[3:] if line[0] in "+-"] == ["+first", *(f"-line {n}" for n in range(40_000, 43_000))]


def test_binary_and_huge_files_are_only_named():
    assert unified("a", text(b"\0"), text(b"\0\0")).endswith("Binary files a/a and b/a differ\n")
    assert unified("a", text(b""), text(b"x\n" * diffs.MAX_TEXT_BYTES)).endswith("Files a/a and b/a differ\n")


@needs_git
async def test_git_applies_the_patch_whatever_the_files_hold_or_are_called(root, workspaces, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_KEPT_BYTES", 100_000)
    names = [os.fsdecode(b"caf\xe9"), "ends ", "a\\b", "new\nline", "on 2020-01-01", "\x1b", "é b/c"]
    old = {"logo": b"a\0b", "gone": b"\0", "text": b"\xe9\n", "huge": bytes(200_000), "huge gone": bytes(200_001)}
    put(root, old | dict.fromkeys(names[:4], "old\n") | {"folder/a": "", "file": "", "private": ""})
    shutil.copytree(root, tmp_path / "copy")
    async with a_run(workspaces, root) as run, run.call():
        for name in ("gone", "huge gone", "folder/a", "file"):
            (root / name).unlink()
        (root / "folder").rmdir()
        put(root, dict.fromkeys(names, "new\n") | {"folder": "", "file/a": "", "lock": "line\n" * 500_000})
        put(root, {"logo": random.Random(0).randbytes(999), "text": b"\0\xe8\n", "huge": bytes(300_000)})
    put(tmp_path, {"patch": await patch(workspaces, root)})
    git(tmp_path / "copy", "apply", "../patch")
    assert contents(tmp_path / "copy") == contents(root)


def test_repetitive_text_takes_a_bounded_number_of_comparisons(monkeypatch):
    asked, real = [], diffs.difflib.SequenceMatcher.find_longest_match
    monkeypatch.setattr(diffs.difflib.SequenceMatcher, "find_longest_match", lambda *a: asked.append(1) or real(*a))
    old, new = (b"".join(b"%d\n" % n + lines * 95 for n in range(200)) for lines in (b"a\na\n", b"a\nb\n"))
    assert unified("a", text(old), text(new)).count("\n+b") == 200 * 95
    assert len(asked) < 1000


@pytest.mark.parametrize(
    ("ours", "theirs", "merged", "clean"),
    [
        ("Abcde", "abcdE", "AbcdE", True),
        ("abde", "xabcde", "xabde", True),
        ("abCde", "abCde", "abCde", True),
        ("abXde", "AbYde", "AbXde", False),
    ],
)
def test_a_merge_has_both_changes_and_ours_where_they_clash(ours, theirs, merged, clean):
    base, ours, theirs, merged = ("\n".join(letters).encode() for letters in ("abcde", ours, theirs, merged))
    assert merge(base, ours, theirs) == (merged, clean)
