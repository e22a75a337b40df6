import random
import shutil

from quintet.files import diffs
from quintet.files.diffs import Side, unified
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
