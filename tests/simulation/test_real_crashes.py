"""A real process is killed, or its disk fills up, and it loses nothing that it had committed."""

import sys

import pytest

from tests.simulation.kills import Trial, kill_and_resume

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="leftover processes are found through /proc")


@pytest.mark.parametrize("seed", [2, 3], ids=["bare", "sandboxed"])
def test_a_killed_run_loses_nothing_repeats_nothing_and_leaves_nothing(tmp_path, seed):
    tally = kill_and_resume(tmp_path, seed, kills=2)
    assert (tally["kills"], tally["commands"] > 0) == (2, True)


def test_a_full_disk_ends_the_run_with_one_clear_line_and_it_can_be_resumed(tmp_path):
    trial = Trial(tmp_path, seed=0)
    with trial.model:
        with trial.spawn("sh", "-c", 'ulimit -f 1600 && exec "$@"', "sh") as process:
            trial.take(process.stdout)
            assert (process.wait(), process.stderr.read().count(b"\n") <= 1) == (4, True)
        result = trial.printed[-1]["payload"]
        assert result["reason"] == "fatal_error"
        assert result["message"].startswith(f"The store {tmp_path / 'store.db'} failed: ")
        assert "\n" not in result["message"]
        assert trial.finish()["commands"] > 0
