"""The benchmark suite, at a tiny size and without peers. Nothing here asserts on speed."""

import json
import sys
from xml.etree import ElementTree

import msgspec
import pytest
from attrs import evolve

from benchmarks import report, script, server
from benchmarks.__main__ import compete, record
from benchmarks.results import Race, Results
from benchmarks.trial import ROOT, Void, run_trial, verify
from benchmarks.workloads import BARE, PEERS, QUINTET, WORKLOADS, Contestant


def tiny(name, **changes):
    workload = WORKLOADS[name]
    field = tuple(each for each in workload.contestants if each not in PEERS)
    return evolve(workload, **{"sessions": 2, "steps": 2, "contestants": field} | changes)


def race_of(name, **values):
    return Race(WORKLOADS[name], {who: [{"value": value} for value in each] for who, each in values.items()})


def test_a_run_is_recorded_as_data_a_chart_and_the_docs_results(tmp_path):
    races = [Race(tiny("paced", pace=0.001)), Race(tiny("in-process"))]
    compete(races, 1, tmp_path)
    for folder in ("benchmarks", "docs"):
        (tmp_path / folder).mkdir()
    page, before = tmp_path / "docs/benchmarks.md", (ROOT / "docs/benchmarks.md").read_text()
    page.write_text(before)
    for date in ("2001-01-01", "2002-02-02"):
        record(Results(date, "a <test> machine", {}, races), tmp_path)

    paced, in_process = json.loads((tmp_path / "benchmarks/results.json").read_text())["races"]
    assert paced["void"] == in_process["void"] == {}
    turns = {name: trial["server_turns"] for name, [trial] in paced["trials"].items()}
    assert turns == {"quintet": 6, "quintet.aio": 6, "bare": 6}
    assert "bare httpx2 loop" in ElementTree.parse(tmp_path / "docs/benchmarks.svg").getroot().itertext()
    after = page.read_text()
    assert "2002-02-02" in after
    assert "2001-01-01" not in after
    assert "2x the best peer: not measured" in after
    assert after.partition(report.END)[2] == before.partition(report.END)[2]


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_memory_is_measured_with_every_session_live(tmp_path):
    figures = run_trial(BARE, tiny("memory", sessions=50, latency=0), tmp_path)
    assert figures["value"] == figures["grown_kb"] / 50 > 0


def test_interrupts_are_timed_among_live_sessions(tmp_path):
    workload = tiny("interrupts", sessions=10, steps=60, latency=0.3)
    figures = run_trial(workload.contestants[0], workload, tmp_path)
    assert 0 < figures["p50_ms"] <= figures["value"] <= figures["worst_ms"]


def test_a_contestant_that_fails_gets_no_figure(tmp_path):
    race = Race(tiny("saving", contestants=(Contestant("absent", "absent"),)))
    compete([race], 2, tmp_path)
    assert (race.trials, race.void) == ({}, {"absent": "it exited with status 1"})


@pytest.mark.parametrize(
    ("name", "tally", "reason"),
    [
        ("saving", server.Tally(turns=5), "5 turns, not 6"),
        ("saving", server.Tally(turns=6, fault="result 1 is not whole"), "not whole"),
        ("memory", server.Tally(turns=6, most_live=1), "only 1 of 2"),
    ],
)
def test_a_trial_is_void_unless_the_server_saw_the_work(name, tally, reason):
    with pytest.raises(Void, match=reason):
        verify(tiny(name), tally)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda messages: messages.pop(0), "lacks the instructions"),
        (lambda messages: messages.pop(), "1 replies and 0 results"),
        (lambda messages: messages[1].update(content=None), "reply 1 is not whole"),
        (lambda messages: messages[2].update(content=script.page_text(1)[:-1]), "result 1 is not whole"),
    ],
)
def test_the_server_refuses_a_history_that_is_not_whole(change, reason):
    messages = [
        {"role": "system", "content": script.INSTRUCTIONS},
        {"role": "assistant", "content": "".join(script.REMARK), "tool_calls": [{"id": "a"}]},
        {"role": "tool", "tool_call_id": "a", "content": script.page_text(1)},
    ]

    def check():
        body = json.dumps({"messages": messages, "tools": [script.TOOL], "stream": True})
        server.check(msgspec.json.decode(body, type=server.Request), 1)

    check()
    change(messages)
    with pytest.raises(ValueError, match=reason):
        check()


def test_the_script_is_the_size_that_the_docs_say():
    assert [len(server.chunks_of(page, 1, 100)) for page in (1, None)] == [20, 20]
    pages = {script.page_text(page) for page in range(1, 201)}
    assert (len(pages), {len(page.encode()) for page in pages}) == (200, {1024})


def test_targets_are_judged_by_the_ratios_within_rounds_against_the_best_peer():
    race = race_of("saving", quintet=[800, 1600, 700], bare=[2000, 4000, 1000], agno=[100, 200, 200], langgraph=[40])
    assert race.lead(QUINTET.name, race.best_peer()) == 8
    assert race.verdicts() == ["Target, 7x the best peer: met.", "Target, 0.6x the bare loop: NOT met."]
    assert [name for name in race.trials if race.is_out(name)] == ["langgraph"]


def test_less_memory_is_better():
    race = race_of("memory", quintet=[90], agno=[180], langgraph=[300])
    assert race.lead(QUINTET.name, race.best_peer()) == 2
    assert race.verdicts() == ["Target, at most 80: NOT met."]
