import subprocess
import sys
from pathlib import Path

from tests.workspace.trees import needs_git


@needs_git
def test_no_line_of_the_users_is_lost_and_every_patch_applies():
    """In a process of its own, since it forks. `make loss-test` runs 2,000 seeds."""
    command = [sys.executable, "-m", "tests.workspace.losses", "--seeds", "20"]
    played = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert played.returncode == 0, played.stdout + played.stderr
