"""A write that the kernel does not report fools no verdict, and is undone with the rest."""

import pytest

from quintet.testing import finish
from tests.acceptance.kit import ONE_CLAIM, PYTEST, errors
from tests.acceptance.test_verdicts import ADD, NO_APPROVAL
from tests.support import BUGGY, CHECK, shell


def through_a_link(path, change):
    link = "__pycache__/link"  # no snapshot enters this folder
    return shell(
        f"mkdir -p __pycache__; ln {path} {link}; text=$(sed '{change}' {link}); echo \"$text\" >{link}; rm {link}"
    )


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_a_test_that_is_weakened_through_a_hard_link_is_the_models_change(project, sandbox):
    project.put({"tests/test_add.py": ADD})
    script = [through_a_link("tests/test_add.py", "s/== 5/== -1/"), shell("ls"), finish()]
    played = await project.play(script, checks=[PYTEST], sandbox=sandbox, **NO_APPROVAL, **ONE_CLAIM)
    assert errors(played) == ["tests_changed"]
    await played.session.undo()
    assert project.get("tests/test_add.py") == ADD


async def test_a_pass_on_code_that_is_then_taken_back_unseen_does_not_count(project):
    script = [through_a_link("calc.py", "s/-/+/"), shell(CHECK), through_a_link("calc.py", "s/+/-/"), finish()]
    played = await project.play(script, checks=[CHECK], **NO_APPROVAL, **ONE_CLAIM)
    assert project.get("calc.py") == BUGGY
    assert played.result.reason != "completed"
    assert errors(played)
