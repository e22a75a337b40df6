"""Text in other encodings, notebooks, and what the file tools say of a change that may be a mistake."""

import json
import os

import pytest

from quintet.testing import ScriptedModel, call, finish
from tests.support import read, shell, write
from tests.tools.test_files import edit, results
from tests.tools.test_search import either_engine, grep, outputs  # noqa: F401

CODE = "def total(items):\n    return sum(items)\n" * 20
PROSE = {
    "cp1252": "Die Größe der Einträge muss geprüft werden, bevor sie übernommen werden können.",
    "shift_jis": "注文の合計金額を計算して表示するソース",
    "gbk": "计算订单的总价和税费以及运费的方法",
    "big5": "計算訂單的總價和稅費以及運費的方法",
    "utf-16": "Größe 计算",
    "utf-16-be": "\ufeffGröße 计算",
}
LIBRARY = "".join(f"def f{n}():\n    return {n}\n\n" for n in range(40))


def saving(project, files, reply):
    """The user saves these files while the model thinks."""
    return lambda prompt: project.put(files) or reply


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("encoding", PROSE)
async def test_text_is_read_searched_and_changed_in_its_own_encoding(project, encoding):
    words, text = PROSE[encoding].removeprefix("\ufeff"), f"{PROSE[encoding]}\n{CODE}"
    project.put({"f": text.encode(encoding), "g": text.encode(encoding)})
    part, changed = words[4:8], text.replace(words[4:8], words[4:8] * 2)
    shown, found, *_ = await outputs(
        project, read("f"), grep(part, glob="f"), edit(part, part * 2), write("g", changed.removeprefix("\ufeff"))
    )
    assert (shown.split("\n")[0], found) == (f"1\t{words}", f"f:1:{words}")
    assert [(project.root / name).read_bytes() for name in "fg"] == [changed.encode(encoding)] * 2


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (b"caf\xe9 = 1\n", edit("1", "2"), b"caf\xe9 = 2\n"),
        (b"caf\xe9 = 1\n", edit("1", "ü"), None),
        (b"caf\xe9 = 1\n", write("f", "caf\ufffd = 2\n"), None),
        (b'\x95\x5c "a\\b" \x81\n', edit("\\", "/", replace_all=True), None),
        (b'\x95\x5c "a\\b" \x81\n', edit("a\\b", "a/b"), b'\x95\x5c "a/b" \x81\n'),
        (PROSE["cp1252"].encode("cp1252"), edit("muss", "计算"), None),
    ],
)
async def test_a_change_that_could_damage_a_character_is_refused(project, before, change, after):
    project.put({"f": before})
    (result,) = await results(project, change)
    assert ((project.root / "f").read_bytes(), result.error) == (after or before, after is None)


async def test_a_write_over_the_users_save_is_refused_once_and_shows_their_lines(project):
    project.put({"f": "a = 1\n"})
    stale, merged = saving(project, {"f": "a = 1\nmine = 2\n"}, write("f", "a = 5\n")), write("f", "a = 5\nmine = 2\n")
    _, refused, written = await results(project, read("f"), stale, merged)
    assert (refused.error, "-mine = 2" in refused.output, written.error) == (True, True, False)


async def test_neither_an_edit_nor_a_new_run_counts_as_having_seen_the_users_save(project):
    project.put({"f": "a = 1\n"})
    model = ScriptedModel([read("f"), finish(), edit("1", "3"), write("f", "a = 5\n"), finish()])
    session = await project.host.create_session(project.root, model=model)
    await session.run("Look.")
    project.put({"f": "a = 1\nmine = 2\n"})
    await session.run("Change it.")
    assert project.get("f") == "a = 3\nmine = 2\n"


async def test_the_users_save_is_noticed_before_and_after_a_command_of_the_models(project):
    project.put({"f": "a\n"})
    append = saving(project, {"f": "a\nmine\n"}, shell("echo its >> f"))
    create, overwrite = shell("echo its > g"), saving(project, {"g": "mine\n"}, write("g"))
    await results(project, read("f"), append, write("f"), create, overwrite)
    assert (project.get("f"), project.get("g")) == ("a\nmine\nits\n", "mine\n")


async def test_the_models_own_changes_do_not_stop_its_write(project):
    project.put({"f": "a = 1\n"})
    steps = [read("f"), edit("1", "2"), shell("echo more >> f"), write("f", "b\n"), write("f", "c\n")]
    assert [each.error for each in await results(project, *steps)] == [False] * len(steps)


@pytest.mark.parametrize(
    ("first", "content", "words"),
    [
        ([], LIBRARY.replace("return 7\n", "return 77\n"), "had not read the file. This removed 1 of its 80 lines"),
        ([read("f.py")], "import logging\n", "Most of the file is gone"),
        ([read("f.py")], LIBRARY[:-60].rpartition("def")[0] + "# ... rest of the file unchanged\n", "placeholder"),
        ([read("f.py")], LIBRARY.replace("return 7\n", "return 77\n"), None),
    ],
)
async def test_a_doubtful_rewrite_says_what_it_removed(project, first, content, words):
    project.put({"f.py": LIBRARY})
    output = (await results(project, *first, write("f.py", content)))[-1].output
    assert words in output if words else "removed" not in output


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "reported"),
    [
        ("f.py", "x = 1\ny = [2]\n", "[2]", "[2", True),
        ("f.py", "x = (\ny = [2]\n", "[2]", "[3]", False),
        ("f.json", '{\n"a": 1}', "1", "1,", True),
        ("f.toml", "a = 1\nb = 2\n", "2", "", True),
        ("f.yaml", "a: !Ref 1\nb: 2\n", "2", "[2", True),
        ("f.xml", "<a>\n<b/></a>", "<b/>", "<b>", True),
    ],
)
async def test_an_edit_reports_a_syntax_error_that_it_introduced(project, name, text, old, new, reported):
    project.put({name: text})
    (result,) = await results(project, edit(old, new, name))
    assert (project.get(name), "syntax error" in result.output) == (text.replace(old, new), reported)


@pytest.mark.parametrize(
    ("text", "old", "named"),
    [("Total:\u00a010", "Total: 10", "U+00A0"), ("it\u2019s", "it's", "U+2019"), ("a-b", "a\u2013b", "U+2013")],
)
async def test_look_alike_characters_are_pointed_out(project, text, old, named):
    project.put({"f": f"one\n{text}\n"})
    (result,) = await results(project, edit(old, "x"))
    assert "line 2 " in result.output
    assert named in result.output


async def test_an_edit_and_its_undo_keep_extended_attributes(project):
    project.put({"notes": "a"})
    try:
        os.setxattr(project.root / "notes", "user.origin", b"mail")
    except OSError:
        pytest.skip("This file system has no extended attributes.")
    played = await project.play([call("edit_file", path="notes", old="a", new="b"), finish()])
    assert (project.get("notes"), os.getxattr(project.root / "notes", "user.origin")) == ("b", b"mail")
    await played.session.undo()
    assert (project.get("notes"), os.getxattr(project.root / "notes", "user.origin")) == ("a", b"mail")


async def test_an_edit_says_that_it_broke_a_hard_link(project):
    project.put({"f": "a"})
    os.link(project.root / "f", project.root / "twin")
    assert "hard links" in (await results(project, edit("a", "b")))[0].output


async def test_a_notebook_is_read_and_edited_as_cells(project):
    plot = {"output_type": "display_data", "data": {"image/png": "A" * 90_000, "text/plain": ["<Figure>"]}}
    cells = [{"cell_type": "code", "outputs": [plot], "source": ['x = "é"\n', f"plot({n})"]} for n in range(2)]
    project.put({"n.ipynb": (text := json.dumps({"cells": cells}, indent=1, ensure_ascii=False) + "\n")})
    shown, _ = await outputs(project, read("n.ipynb"), edit('"é"\nplot(1)', '"é"\nplot(7)', "n.ipynb"))
    assert shown.endswith('7\t[cell 2: code]\n8\tx = "é"\n9\tplot(1)\n10\t[output]\n11\t[image/png]\n12\t<Figure>')
    assert project.get("n.ipynb") == text.replace("plot(1)", "plot(7)")


@pytest.mark.usefixtures("either_engine")
async def test_grep_gives_context_files_and_the_match_in_a_long_line(project):
    project.put({"a.md": "1\n2\nhit\n4\n5\nhit\n", "b.js": "x" * 90_000 + "hit" + "y" * 90_000})
    context, files, others = await outputs(
        project, grep("hit", glob="*.md", context=1), grep("hit", files_only=True), grep("hit", glob="!*.md")
    )
    assert (context, files) == ("a.md-2-2\na.md:3:hit\na.md-4-4\na.md-5-5\na.md:6:hit", "a.md\nb.js")
    assert others == f"b.js:1:[...] {'x' * 100}hit{'y' * 297} [...]"


async def test_outside_the_workspace_only_what_the_sandbox_shows_is_read(project, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    reads = [call("read_file", path="/tmp/out.log", offset=299_999), read(f"{tmp_path}/private.txt")]
    played = await project.play([shell("seq 300000 > /tmp/out.log"), *reads, read("/proc/self/environ"), finish()])
    if played.of("run_started")[0].sandbox == "none":
        pytest.skip("needs bubblewrap")
    assert played.outputs[1] == "299999\t299999\n300000\t300000"
    assert [each.error for each in played.of("tool_finished")[2:]] == [True, True]
    assert (await results(project, read("/etc/hostname"), sandbox="off"))[0].error
