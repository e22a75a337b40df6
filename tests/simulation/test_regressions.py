"""Faults at the seams between stopping, resuming and sub-agents, each shown through the public API."""

from itertools import count

import trio

import quintet
from quintet.context.composer import shortened
from quintet.files.workspace import WorkspaceFiles
from quintet.testing import ScriptedModel, call, finish, together
from quintet_actors.errors import StoreError, WorkspaceError
from quintet_actors.events import TextDelta
from quintet_actors.state.transcript import Assistant, User
from tests.support import allow, events_of, play, read, write

RESEARCH = call("spawn_agent", role="researcher", task="Look.")


class Stalling(ScriptedModel):
    def __init__(self):
        super().__init__([])
        self.stalled = trio.Event()

    async def complete(self, prompt, on_delta):
        await on_delta(TextDelta(text="I was about to"))
        self.stalled.set()
        await trio.sleep_forever()


async def test_a_run_suspended_in_mid_reply_goes_on_with_a_word_from_the_user(tmp_path):
    async with quintet.open_host(tmp_path / "s.db") as host:
        await (await host.create_session(model=(model := Stalling()), id="s")).start("Go.")
        await model.stalled.wait()
    async with quintet.open_host(tmp_path / "s.db") as host:
        session = await host.open_session("s", model=(model := ScriptedModel([finish()])))
        await (await session.recover()).result()
    assert [type(message) for message in model.prompts[0].messages[-2:]] == [Assistant, User]


async def test_a_failed_write_does_not_store_or_charge_a_sub_agents_turn_twice(project, monkeypatch):
    commit, refused = project.host.store.commit, []

    async def refusing_once(lease, step):
        if not refused and any(event.parent_run_id and event.type == "assistant_message" for event in step.events):
            refused.append(step)
            raise StoreError("The disk is full.")
        await commit(lease, step)

    monkeypatch.setattr(project.host.store, "commit", refusing_once)
    played = await project.play([RESEARCH, read("calc.py")])
    counts = [len(played.of(kind)) for kind in ("assistant_message", "ledger_reconciled", "subagent_finished")]
    assert (played.result.error, counts) == ("The disk is full.", [2, 2, 1])


async def test_an_interrupted_sub_agents_calls_count_against_its_parent(project):
    async def interrupt(prompt):
        await session.interrupt()
        await trio.sleep_forever()

    model = ScriptedModel([RESEARCH, read("calc.py"), read("check.py"), interrupt])
    session = await project.host.create_session(project.root, model=model)
    assert (await session.run("Go.")).usage.tool_calls == 3


async def test_an_answer_remembered_for_a_sub_agent_holds_for_its_parent(project):
    script = [RESEARCH, read("calc.py"), finish(), read("calc.py"), finish()]
    rules = quintet.Rules(ask=["read(calc.py)"])
    played = await project.play(script, rules=rules, on_ask=lambda ask: quintet.Allow(remember=True))
    assert len(played.of("permission_requested")) == 1


async def test_a_failed_snapshot_stops_the_run_and_the_file_that_it_missed_is_still_the_runs(project, monkeypatch):
    snapshot, numbers = WorkspaceFiles.snapshot, count()

    async def failing_once(folder, baseline, **acting):
        if next(numbers) == 1:  # after the write
            raise WorkspaceError("Too many open files.")
        return await snapshot(folder, baseline, **acting)

    monkeypatch.setattr(WorkspaceFiles, "snapshot", failing_once)
    played = await project.play([write("new.txt"), write("never.txt"), finish()], checks=["true"])
    assert (played.result.error, played.result.changed_files) == ("Too many open files.", ("new.txt",))


async def test_a_crash_of_the_session_actor_leaves_no_gap_and_a_session_that_goes_on(host):
    @quintet.tool
    async def spoil(context: quintet.ToolContext) -> str:
        context.events.append("not a payload")
        return "Done."

    played = await play(host, [together(call("spoil"), call("spoil")), finish()], tools=[spoil])
    assert played.result.reason == "fatal_error"
    assert (await played.session.resume()).reason == "completed"
    seqs = [event.seq for event in await events_of(played.session)]
    assert seqs == list(range(1, len(seqs) + 1))


def test_an_empty_text_fits_where_there_is_no_room_at_all():
    assert shortened("", -5) == ""


async def test_a_sub_agent_that_a_closing_host_cuts_off_after_an_ask_still_ends(tmp_path, workspace):
    async def stall(prompt):
        stalled.set()
        await trio.sleep_forever()

    stalled, rules = trio.Event(), quintet.Rules(ask=["tool(spawn_agent)"])
    async with quintet.open_host(tmp_path / "s.db") as host:
        session = await host.create_session(workspace, model=ScriptedModel([RESEARCH, stall]), rules=rules, id="s")
        await session.start("Go.", on_ask=allow)
        await stalled.wait()
    async with quintet.open_host(tmp_path / "s.db") as host:
        session = await host.open_session("s", model=ScriptedModel([finish("Found."), finish()]))
        assert (await (await session.recover()).result()).reason == "completed"
        ends = [event.payload.result.reason for event in await events_of(session) if event.type == "subagent_finished"]
    assert ends == ["user_interrupt", "completed"]
