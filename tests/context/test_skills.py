# ruff: noqa: F811
from pathlib import Path

import pytest

from quintet import Budget
from quintet.context.skills import MAX_SKILLS, load_skills
from quintet.testing import ScriptedModel, call, finish, together
from tests.context.world import open_session, payloads, put, readable, reader, results_of, root  # noqa: F401

PLACE = ".agents/skills"
CLEAN = "---\nname: release\ndescription: Cut a release\n---\nTag it.\n\n---\nPush it.\n"


def skill(name, description="Does things"):
    return f"---\nname: {name}\ndescription: {description}\n---\nBody of {name}\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("---\nn", "--- \nn").replace("---\nT", "---\t\nT"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":"),
        CLEAN.replace("name", "Name").replace("description:", "Description :"),
        CLEAN.replace("name: release\n", ""),
        CLEAN.replace("Cut a release", '"Cut a release"\nmetadata:\n  name: other\nallowed-tools: [Bash]'),
        CLEAN.replace("Cut a release", ">-\n  Cut a\n  release"),
        CLEAN.replace("Cut a release", "|\n  Cut a\n  release\nargument-hint: [a] [b]"),
    ],
)
async def test_files_as_people_save_them_read_the_same(root, text):
    put(root, {f"{PLACE}/release/SKILL.md": text})
    skills = await load_skills(reader(root))
    (found,) = skills.all
    assert (found.name, found.description, found.body) == ("release", "Cut a release", "Tag it.\n\n---\nPush it.")
    assert not skills.warnings


@pytest.mark.parametrize("description", ["Use when: a tag is due", "yes", "[WIP] Tags", "`tag` C# code"])
async def test_a_description_is_taken_as_it_was_typed(root, description):
    put(root, {f"{PLACE}/a/skill.md": skill("a", description)})
    assert (await load_skills(reader(root))).text.endswith(f"\n- a: {description}")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# No front matter",
        "---\nname: bad\ndescription: never closed\n",
        "---\nname: bad\n---\nBody",
        "---\n- a list\n---\n",
        "---\n" + "[" * 5000 + "\n---\n",
        skill("bad").encode() + b"\0",
        Path("../../../../outside.md"),
        Path("../../../.env"),
    ],
    ids=range(9),
)
async def test_a_broken_skill_gives_a_warning_and_spoils_no_other(root, text):
    put(root, {f"{PLACE}/bad/SKILL.md": text, f"{PLACE}/good/SKILL.md": skill("good")})
    put(root, {"../outside.md": skill("outside"), ".env": skill("secret")})
    skills = await load_skills(reader(root), readable(root))
    assert [each.name for each in skills.all] == ["good"]
    (warning,) = skills.warnings
    assert f"{PLACE}/bad/SKILL.md was skipped" in warning


async def test_the_workspace_overrides_the_home_and_only_the_home_may_link_anywhere(root, empty_home):
    put(root.parent, {"shared/c/SKILL.md": skill("c"), "shared/d/SKILL.md": skill("d")})
    put(empty_home, {f"{PLACE}/a/SKILL.md": skill("a", "home"), f"{PLACE}/c": root.parent / "shared/c"})
    put(root, {f"{PLACE}/a/SKILL.md": skill("a", "project"), f"{PLACE}/d": root.parent / "shared/d"})
    put(root, {".claude/skills/b/SKILL.md": skill("b")})
    skills = await load_skills(reader(root), user_files=True)
    assert skills.text.splitlines()[1:] == ["- a: project", "- b: Does things", "- c: Does things"]
    assert ["leads outside" in warning for warning in skills.warnings] == [True]
    assert [each.description for each in (await load_skills(None, user_files=True)).all] == ["home", "Does things"]


async def test_a_copied_skill_that_kept_its_name_is_reported(root):
    put(root, {f"{PLACE}/a/SKILL.md": skill("a"), f"{PLACE}/b/SKILL.md": skill("a")})
    (warning,) = (await load_skills(reader(root))).warnings
    assert "has the name a too" in warning


async def test_a_skill_for_the_user_to_call_is_found_but_not_listed(root):
    put(root, {f"{PLACE}/ship/SKILL.md": skill("deploy", "Deploys\ndisable-model-invocation: true")})
    skills = await load_skills(reader(root))
    assert skills.text == ""
    assert skills.find("Deploy") == skills.find("ship") == skills.all[0]


async def test_the_listing_is_bounded(root):
    assert not await load_skills(reader(root))
    put(root, {f"{PLACE}/s{number}/SKILL.md": skill(f"s{number}", "x" * 2000) for number in range(MAX_SKILLS + 5)})
    skills = await load_skills(reader(root))
    assert (len(skills.all), len(skills.all[0].description), len(skills.warnings)) == (MAX_SKILLS, 1024, 1)


async def test_a_loaded_skill_is_told_once_and_outlasts_compaction_and_resume(root):
    put(root, {f"{PLACE}/a/SKILL.md": skill("a"), f"{PLACE}/a/docs/more.md": "", "long.txt": "FILLER line\n" * 1500})
    load, read = call("load_skill", name="a"), call("read_file", path="long.txt")
    model = ScriptedModel([together(load, load), read, call("glob", pattern="*"), load, finish()])
    async with open_session(root, model) as session:
        assert (await session.run("Go", budget=Budget(max_turns=3))).reason == "budget_hard_turn"
        assert await session.compact()
        assert (await session.resume(budget=Budget(max_turns=9))).reason == "completed"
        assert [event.name for event in await payloads(session, "skill_activated")] == ["a"]
    assert [model.seen(turn).count("Body of a") for turn in range(5)] == [0, 1, 1, 1, 1]
    assert model.seen().count("FILLER") < model.seen(2).count("FILLER")
    assert "docs/more.md" in model.seen(1)


async def test_only_a_skills_own_readable_files_are_given(root, empty_home):
    files = {
        "SKILL.md": skill("a"),
        "docs/more.md": "MORE",
        ".env": "SECRET",
        "out": empty_home / "note",
        "../b/x": "SECRET",
    }
    put(empty_home, {"note": "SECRET"} | {f"{PLACE}/a/{name}": content for name, content in files.items()})
    names = ["docs/more.md", ".env", "out", "../b/x", str(empty_home / "note"), "docs", "missing", "a\0"]
    calls = together(*(call("load_skill", name="a", file=name) for name in names), call("load_skill", name="z"))
    given, *refused = await results_of(root, calls)
    assert given.output == "MORE"
    assert all(result.error and "SECRET" not in result.output for result in refused)
    assert refused[-1].output.endswith("The skills are: a.")
