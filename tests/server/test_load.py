import sys

import pytest

from benchmarks.server_load import load


@pytest.mark.skipif(sys.platform != "linux", reason="the server's memory is read from /proc")
async def test_stalled_subscribers_hold_up_no_run_and_lose_no_stored_event(tmp_path):
    for wave in await load(tmp_path, sessions=30, waves=2):
        assert (wave.live, wave.accepted, wave.wrong, wave.overflowed) == (30, 30, 0, 3)
