"""Honest work goes on; spinning is warned of, then stopped."""

from itertools import count

import pytest

import quintet
from quintet import Budget, Policy
from quintet.testing import call, finish, say, together
from quintet_actors.tool.evidence import gist
from tests.support import CHECK, fix, forever, play, read, shell, todos, write


@quintet.tool(read_only=True)
async def look(at: int) -> str:
    """Gives something new for each number."""
    return f"thing {at}"


@quintet.tool
async def act(on: int) -> str:
    return "ok"


def looks(numbers):
    return (call("look", at=number) for number in numbers)


@pytest.mark.parametrize("name", quintet.PROFILES)
async def test_endless_reading_stops_after_the_window_and_the_limit(host, name):
    policy = quintet.PROFILES[name]
    played = await play(host, looks(count()), tools=[look], profile=name)
    assert (played.result.reason, played.turns) == ("no_progress", policy.exploration_window + policy.no_progress_limit)
    assert [event.turn for event in played.events if event.type == "progress_warning"] == [played.turns - 2]
    assert "No progress" in played.model.seen(-2)
    assert "No progress" not in played.model.seen(-3)


@pytest.mark.parametrize("length", [1, 2, 3, 4])
async def test_a_cycle_is_warned_of_one_repeat_before_it_stops(host, length):
    played = await play(host, forever(*looks(range(length))), tools=[look], profile=Policy(no_progress_limit=99))
    assert (played.result.reason, played.turns) == ("repeat_cycle", 5 * length)
    assert [event.turn for event in played.events if event.type == "progress_warning"] == [4 * length]


async def test_a_longer_loop_ends_as_no_progress(host):
    played = await play(host, forever(*looks(range(5))), tools=[look])
    assert (played.result.reason, played.turns) == ("no_progress", 15)


async def test_business_reopens_the_window_but_only_when_it_is_new(host):
    script = [step for n in (1, 2, 2) for step in (call("act", on=n), *looks(range(n * 10, n * 10 + 3)))]
    played = await play(host, [*script, finish()], tools=[look, act], profile=Policy(exploration_window=2))
    assert [score.streak for score in played.of("progress_evaluated")] == [0, 0, 0, 1, 0, 0, 0, 1, 2, 3, 4, 5]


async def test_talk_alone_is_no_progress(host):
    played = await play(host, forever(say("Thinking.")), profile="strict")
    assert (played.result.reason, played.turns) == ("no_progress", 5)


async def test_ticking_off_todos_is_not_progress_without_work_between(host):
    script = (todos({"id": str(n), "content": "A", "status": s}) for n in count() for s in ("pending", "completed"))
    assert (await play(host, script)).result.reason == "no_progress"
    worked = [
        todos({"id": "a", "content": "A"}),
        call("look", at=1),
        todos({"id": "a", "status": "completed"}),
        finish(),
    ]
    played = await play(host, worked, tools=[look])
    assert [score.score for score in played.of("progress_evaluated")] == ["none", "exploration", "business"]


async def test_returning_the_workspace_to_an_earlier_state_is_not_progress(project):
    script = [
        write("f", "1"),
        write("f", "2"),
        write("f", "1"),
        shell("rm f"),
        fix(),
        shell(CHECK),
        shell(CHECK),
        finish(),
    ]
    played = await project.play(script, checks=[CHECK])
    business = [score.score == "business" for score in played.of("progress_evaluated")]
    assert business == [True, True, False, False, True, True, False]


async def test_waiting_on_a_live_job_is_not_scored(project):
    wait = call("job", id=1, action="wait", timeout_seconds=0.01)
    played = await project.play([shell("sleep 30", background=True), *[wait] * 6, finish()])
    assert (played.result.reason, len(played.of("progress_evaluated"))) == ("completed", 1)


async def test_the_same_calls_with_new_results_are_no_cycle(project):
    def changing(prompt):
        project.put({"log.txt": "line\n" * len(prompt.messages)})
        return together(read("log.txt"), read("calc.py"))

    assert (await project.play(changing, budget=Budget(max_turns=8))).result.reason == "budget_hard_turn"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1 failed in 0.12s", "1 failed in 10.3s"),
        ("took 15 ms at 12:03:44.101", "took 7 ms at 9:00:01.5"),
        ("<Thing at 0x7f3a2b1c9d00>", "<Thing at 0x7f0000001230>"),
        ("job a3bb189e-8bf9-3888-9912-ace4e6543002 died", "job 16fd2706-8baf-433b-82eb-8c7fada847da died"),
        ('pid 4121, {"request_id": "req_81b"}', 'pid 77, {"request_id": "req_9c2"}'),
        ("/tmp/pytest-of-me/pytest-12/a /tmp/tmpab12_x9z/b", "/tmp/pytest-of-me/pytest-13/a /tmp/tmp00qq1zzz/b"),
    ],
)
def test_timings_and_ids_make_no_difference(one, other):
    assert gist(one) == gist(other)


@pytest.mark.parametrize(
    ("one", "other"), [("3 failed", "2 failed"), ("a.py:12: x", "a.py:13: x"), ("valid 1", "valid 2")]
)
def test_other_numbers_do(one, other):
    assert gist(one) != gist(other)
