import base64
import os
import re
import struct
import zlib

import pytest

import quintet
from quintet.testing import call, finish
from tests.support import BUGGY, fix, read, write
from tests.workspace.trees import contents

BOM = b"\xef\xbb\xbf"


def edit(old, new, path="f", **more):
    return call("edit_file", path=path, old=old, new=new, **more)


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, rows = struct.pack(">II5B", width, height, 8, 0, 0, 0, 0), zlib.compress(bytes((width + 1) * height))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


async def results(project, *calls, **options):
    return (await project.play([*calls, finish()], **options)).of("tool_finished")[: len(calls)]


@pytest.mark.parametrize("saved", [b"one\ntwo\n", BOM + b"one\r\ntwo\r\n", b"one\ntwo"])
async def test_a_file_reads_the_same_however_it_was_saved(project, saved):
    project.put({"f": saved})
    assert (await results(project, read("f")))[0].output == "1\tone\n2\ttwo"


async def test_pages_add_up_to_the_whole_file(project):
    lines = [f"{n} " + "é" * (n % 90) for n in range(3000)]
    project.put({"f": "\n".join(lines)})
    session, offset, seen = (
        await project.host.create_session(project.root, model=quintet.testing.ScriptedModel([])),
        1,
        [],
    )
    while offset:
        page = (await session.call_tool("read_file", {"path": "f", "offset": int(offset)})).output
        seen += re.findall(r"(?m)^\d+\t(.*)$", page)
        offset = "".join(re.findall(r"offset=(\d+)", page))
    assert seen == lines


async def test_the_edges_of_a_file_are_said_in_words(project):
    project.put({"empty": "", "f": "a\nb\nc\n", "wide": "x" * 500_000 + "\nnext", "wide.txt": "a".encode("utf-16")})
    calls = [call("read_file", path="f", offset=9), call("read_file", path="f", offset=2, limit=1)]
    calls += [call("read_file", path="wide", offset=2), read("wide"), read("empty"), read("wide.txt")]
    expected = ["ends at line 3", "2\tb\n[More follows", "2\tnext", "line is cut", "empty", "utf-16"]
    for result, words in zip(await results(project, *calls), expected, strict=True):
        assert words in result.output


async def test_what_is_not_a_plain_file_is_refused_with_its_cause(project):
    os.mkfifo(project.root / "pipe")
    (project.root / "loop").symlink_to("loop")
    calls = {"plain file": read("pipe"), "Not a plain": write("pipe"), "folder": read("."), "No such": read("nope")}
    calls |= {
        "links": read("loop"),
        "Not a directory": write("calc.py/x"),
        "valid": read("a\0"),
        "long": write("x" * 300),
    }
    for words, result in zip(calls, await results(project, *calls.values()), strict=True):
        assert result.error
        assert words in result.output


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("png", png(3, 2)),
        ("gif", b"GIF89a\3\0\2\0" + bytes(9) + b";"),
        ("jpeg", b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x0b\x08\0\2\0\3\1\1\x11\0\xff\xd9"),
        ("webp", b"RIFF\x12\0\0\0WEBPVP8L\5\0\0\0\x2f\x02\x40\0\0\0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_image_reaches_the_model_as_an_image(project, kind, data):
    project.put({"picture": data})
    result = (await project.play([read("picture"), finish()])).model.prompts[-1].messages[-1]
    assert "3x2" in result.text
    assert result.images == (quintet.Image(media_type=f"image/{kind}", data=base64.b64encode(data).decode()),)


async def test_images_that_providers_refuse_are_not_sent(project):
    project.put({"wide": png(9000, 1), "cut": png(3, 2)[:40], "heavy": png(3, 2) + bytes(4_000_000)})
    assert all(result.error for result in await results(project, read("wide"), read("cut"), read("heavy")))


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (BOM + b"one\r\ntwo\r\nend", "one\ntwo", "1\n1.5\n2", BOM + b"1\r\n1.5\r\n2\r\nend"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nX\nd", b"a\r\nb\nX\r\nd\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"caf\xe9 \x93x\x94\rold\n", "old", "new", b"caf\xe9 \x93x\x94\rnew\n"),
        ("é.*".encode(), "é.*", r"\1ü", r"\1ü".encode()),
    ],
)
async def test_an_edit_keeps_every_other_byte(project, before, old, new, after):
    project.put({"f": before})
    await results(project, edit(old, new))
    assert (project.root / "f").read_bytes() == after


async def test_an_edit_that_is_not_clear_changes_nothing_and_says_how_to_mend_it(project):
    project.put({"f": "x = 1\n\tif aaa:\nx = 1\n", "latin": b"caf\xe9"})
    before = contents(project.root)
    calls = {"lines 1, 3": edit("x = 1", "y"), "lines 2, 2": edit("aa", "b"), "line 2 differs": edit("    if aaa:", "")}
    calls |= {"Read the file": edit("zzz", ""), "empty": edit("", "x"), "same": edit("if", "if")}
    calls |= {"write_file": edit("a", "b", "missing"), "not UTF-8": edit("caf", "é", "latin")}
    for words, result in zip(calls, await results(project, *calls.values()), strict=True):
        assert result.error
        assert words in result.output
    assert contents(project.root) == before
    await results(project, edit("x = 1", "y", replace_all=True))
    assert project.get("f") == "y\n\tif aaa:\ny\n"


async def test_a_write_keeps_the_mode_the_line_ends_and_a_link_inside_the_workspace(project):
    project.put({"run.bat": BOM + b"a\r\n"})
    (project.root / "run.bat").chmod(0o751)
    (project.root / "link").symlink_to("run.bat")
    await results(project, write("link", "b\nc\n"), write("new/deep/f", "b\r\nc\n"))
    found = contents(project.root)
    assert (found["run.bat"], found["link"]) == ((0o100751, BOM + b"b\r\nc\r\n"), "run.bat")
    assert found["new/deep/f"][1] == b"b\r\nc\n"


async def test_a_write_that_fails_leaves_the_file_whole(project, monkeypatch):
    def full(fd):
        raise OSError(28, "No space left on device")

    before = contents(project.root)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in (await results(project, fix()))[0].output
    assert contents(project.root) == before


async def test_tools_stay_inside_the_workspace_and_off_the_users_files(project, tmp_path):
    project.put({"../outside": "OUTSIDE", "settings": ""})
    for name, target in {"up": "..", "hooks": ".git/hooks", "quintet.toml": "settings"}.items():
        (project.root / name).symlink_to(target)
    before = contents(project.root), contents(project.root / ".git")
    paths = [
        "../new",
        "up/new",
        ".git/x",
        ".GIT/x",
        "hooks/x",
        "sub/.git",
        "Quintet.TOML",
        "settings",
        "a/quintet.toml",
    ]
    calls = [read("../outside"), read("up/outside"), read(str(tmp_path / "outside")), *map(write, paths)]
    *refused, allowed = await results(project, *calls, read(str(project.root / "calc.py")))
    assert all(result.error and "OUTSIDE" not in result.output for result in refused)
    assert not allowed.error
    assert (contents(project.root), contents(project.root / ".git")) == before
    assert not (tmp_path / "new").exists()


async def test_a_store_in_the_workspace_is_out_of_reach_and_is_no_change(project):
    async with quintet.open_host(store=project.root / "s.db", data_dir=project.root / "data") as project.host:
        played = await project.play([write("s.db"), read("s.db-wal"), write("data/x"), fix(), finish()])
    assert ["Quintet's own" in output for output in played.outputs[:4]] == [True, True, True, False]
    assert played.result.changed_files == ("calc.py",)


async def test_an_ask_shows_the_diff_before_anything_is_written(project):
    async def look(ask):
        assert project.get("calc.py") == BUGGY
        return quintet.Allow()

    played = await project.play([fix(), finish()], profile="safe", on_ask=look)
    diff = played.of("permission_requested")[0].diff
    assert diff.endswith("-    return a - b\n+    return a + b\n")
    assert played.of("tool_finished")[0].diff == diff


async def test_a_secrets_file_can_be_edited_and_undone_without_its_lines_reaching_an_event(project):
    project.put({".gitignore": ".env", ".env": "KEY=HUSH\nPORT=1\n"})
    played = await project.play([edit("PORT=1", "PORT=2", ".env"), finish()])
    assert project.get(".env") == "KEY=HUSH\nPORT=2\n"
    assert "HUSH" not in repr(played.events)
    assert (await played.session.undo()).restored == (".env",)
    assert project.get(".env") == "KEY=HUSH\nPORT=1\n"


async def test_a_refused_edit_does_not_tell_what_a_secrets_file_holds(project):
    async def refuse(ask):
        return quintet.Deny()

    project.put({".env": "KEY=right\n"})
    guesses = [edit(guess, "x", ".env") for guess in ("KEY=r", "KEY=w")]
    played = await project.play([*guesses, finish()], on_ask=refuse)
    assert played.outputs[0] == played.outputs[1]
    assert [ask.diff.splitlines()[-2] for ask in played.of("permission_requested")] == ["-KEY=r", "-KEY=w"]


async def test_the_environment_that_quintet_runs_from_is_not_written(project, monkeypatch):
    monkeypatch.setattr("sys.prefix", str(project.root / ".venv"))
    own, other = await results(project, write(".venv/lib/a.pth"), write("other/lib/a.pth"))
    assert (own.error, other.error, project.get(".venv/lib/a.pth")) == (True, False, None)
