"""`@path` in prompts and instructions, and skills called by name."""

import pytest

from quintet.testing import finish
from tests.tools.test_files import png


async def seen(project, prompt="Go.", **options):
    played = await project.play([finish()], prompt=prompt, builtin_tools=["load_skill"], **options)
    return played.model.seen(), " ".join(notice.message for notice in played.of("notice"))


@pytest.mark.parametrize("mention", ["@a.txt", "(@a.txt).", "@a.txt:12", '@"b c.txt"', "@{root}/a.txt", "@old.txt"])
async def test_a_mentioned_file_is_attached(project, mention):
    project.put({"a.txt": "MARK", "b c.txt": "MARK", "old.txt": "MARK".encode("utf-16")})
    assert "MARK" in (await seen(project, f"Explain {mention.format(root=project.root)}"))[0]


async def test_folders_and_images_are_attached(project):
    project.put({"src/listed.py": "", "src/.env": "", "shot.png": png(4, 4)})
    played = await project.play([finish()], prompt="See @src/ and @shot.png, @someone.", builtin_tools=False)
    assert played.model.seen().count("listed.py") == 1
    assert ".env" not in played.model.seen()
    assert [len(message.images) for message in played.model.prompts[0].messages].count(1) == 1
    assert played.of("notice") == []


@pytest.mark.parametrize("name", [".env", "../outside.md", "link.md", "private/a.md", ".git/config"])
@pytest.mark.parametrize("place", ["prompt", "instructions"])
async def test_a_mention_shows_nothing_that_the_rules_hide(project, name, place):
    project.put(dict.fromkeys([".env", "../outside.md", "private/a.md"], "MARK"))
    with open(project.root / ".git/config", "a") as config:
        config.write("# MARK\n")
    (project.root / "link.md").symlink_to("../outside.md")
    project.put({"AGENTS.md": f"@{name}"} if place == "instructions" else {})
    text, notices = await seen(
        project, f"See @{name}" if place == "prompt" else "Go.", rules={"deny": ["read(private/**)"]}
    )
    assert ("MARK" in text, name.rpartition("/")[2] in notices) == (False, True)


async def test_instructions_follow_imports_once_and_not_in_code(project):
    project.put({".claude/CLAUDE.md": "See @../docs/a.md and `@../no.md`\n```\n@../no.md\n```", "no.md": "UNWANTED"})
    project.put({"docs/a.md": "FIRST @b.md", "docs/b.md": "SECOND @a.md @../.claude/CLAUDE.md"})
    text, _ = await seen(project)
    assert [text.count(word) for word in ("FIRST", "SECOND", "UNWANTED", "See @")] == [1, 1, 0, 1]


async def test_a_prompt_that_starts_with_a_skills_name_loads_it(project):
    head = "---\nname: cut-release\ndescription: Release.\ndisable-model-invocation: true\n---\n"
    project.put({".agents/skills/cut-release/SKILL.md": head + "STEPS"})
    assert "STEPS" in (await seen(project, "/cut-release 1.2"))[0]
    assert "STEPS" not in (await seen(project, "Explain /cut-release"))[0]
