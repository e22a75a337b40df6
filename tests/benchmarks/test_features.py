"""The feature benchmarks, at a tiny size. Nothing here asserts on speed."""

import re

import pytest
from attrs import evolve

from benchmarks.features.__main__ import BEGIN, measure, record, trial
from benchmarks.features.cases import warm_up
from benchmarks.features.faces import FACES, open_face
from benchmarks.features.model import open_model
from benchmarks.features.rows import ROWS
from benchmarks.features.stage import Stage
from benchmarks.trial import ROOT, Void


def tiny(name, size):
    return evolve(ROWS[name], size=size, factors=[1])


def test_every_interface_is_timed_and_the_table_is_recorded(tmp_path):
    stage, page = Stage(tmp_path, (ROOT / "examples",)), tmp_path / "benchmarks.md"
    rows = [tiny("glob", 100), tiny("replay", 2), tiny("undo", 2), tiny("list", 3)]
    lines = list(measure(stage, rows, list(FACES)))
    assert [[len(re.findall(r"[\d,]+", cell)) for cell in line[1:]] for line in lines] == [[3, 3, 3, 2]] * len(rows)

    page.write_text(before := (ROOT / "docs/benchmarks.md").read_text())
    record(page, stage, lines)
    kept, _, written = page.read_text().partition(BEGIN)
    assert kept == before.partition(BEGIN)[0]
    assert "| Undo of 2 files" in written


def test_work_that_was_not_done_gets_no_figure(tmp_path):
    with open_model() as model, open_face("trio", model.url, tmp_path) as face:
        for unmet in ({"sent": "never sent"}, {"shown": "never shown"}, {"holds": lambda: False}):
            with pytest.raises(Void):
                trial(model, face, evolve(warm_up(Stage(tmp_path)), **unmet))
