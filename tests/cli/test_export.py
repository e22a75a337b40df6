"""`quintet export`. The model is scripted."""

import json

from quintet.testing import finish
from tests.support import fix


def test_a_session_is_exported_to_standard_output_or_a_file(cli, tmp_path):
    cli.run([fix(), finish("Fixed.")])
    trajectory = json.loads(cli("export", "s").out)
    calls = [call["function_name"] for step in trajectory["steps"] for call in step.get("tool_calls", ())]
    assert (trajectory["session_id"], calls) == ("s", ["edit_file", "finish"])
    assert cli("export", "--last", "--out", str(tmp_path / "t.json")).status == 0
    assert json.loads((tmp_path / "t.json").read_text()) == trajectory
    assert cli("export", "nobody").refused("nobody")
