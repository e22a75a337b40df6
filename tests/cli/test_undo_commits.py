"""Undo changes files alone, and says so where a commit holds the work."""

from quintet.testing import finish
from tests.security.kit import git
from tests.support import fix, write


def test_undo_names_the_commit_that_still_holds_the_work(cli, workspace):
    cli.run([fix(), finish()])
    git(workspace, "commit", "-q", "--allow-empty", "-m", "Unrelated")
    assert cli("undo", "s", "--dry-run").flat == "Would restore 1 file: calc.py"
    git(workspace, "commit", "-qam", "Fix")
    commit = git(workspace, "rev-parse", "--short", "HEAD").strip()
    assert (
        cli("undo", "s").flat == f"Restored 1 file: calc.py Commits and branches stay: {commit} still holds this work."
    )
    assert cli("redo", "s").flat == "Restored 1 file: calc.py"
    cli.run([write("calc.py", "later"), finish()])
    assert cli("undo", "s").flat == "Restored 1 file: calc.py"
