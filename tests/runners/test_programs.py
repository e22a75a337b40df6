import subprocess
import sys

import pytest

from quintet import ConfigError
from quintet.testing import finish
from tests.support import shell


@pytest.mark.parametrize("check", ["no-such-program -q", "/no/such/program"])
async def test_a_check_whose_program_is_missing_is_refused_at_the_start(project, check):
    with pytest.raises(ConfigError, match=r"no.such.program"):
        await project.play([finish()], checks=[check])


async def test_a_check_may_name_a_program_that_the_model_is_to_write(project):
    script = [shell("printf '#!/bin/sh\\n' > app; chmod +x app"), finish()]
    assert (await project.play(script, checks=["./app"])).result.reason == "completed"


@pytest.mark.parametrize("active", [False, True])
async def test_the_projects_venv_is_used_unless_another_is_active(project, workspace, monkeypatch, active):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix if active else "")
    monkeypatch.delenv("CONDA_DEFAULT_ENV", raising=False)
    await project.play(
        [shell("command -v python > shell.log"), finish()], checks=["sh -c 'command -v python > c.log; :'"]
    )
    used = {project.get(name).strip() == str(workspace / ".venv/bin/python") for name in ("shell.log", "c.log")}
    assert used == {not active}
