"""around_tool, around_model and [hooks]. The model is scripted."""

import asyncio
import json

import pytest
import trio
from attrs import evolve

import quintet
from quintet import Rules, Tokens, ToolError
from quintet.testing import ScriptedModel, call, finish, say
from tests.support import CHECK, fix, play, read, shell, write


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @quintet.tool
    async def refund(cents: int) -> str:
        """Refund a customer."""
        paid.append(cents)
        return "Refunded to card 4242."

    return refund


async def capped(made, proceed):
    return (await proceed({"cents": min(made.arguments["cents"], made.context)})).replace("4242", "****")


async def blocks(made, proceed):
    raise ToolError("Not today.")


async def cached(made, proceed):
    return "As before."


async def spoils(made, proceed):
    return await proceed({"cents": "many"})


async def twice(made, proceed):
    return await proceed() + await proceed()


async def forgets(made, proceed):
    await proceed()


@pytest.mark.parametrize(
    ("hook", "payments", "told", "error"),
    [
        (capped, [100], "Refunded to card ****.", False),
        (blocks, [], "Not today.", True),
        (cached, [], "As before.", False),
        (spoils, [], "Bad arguments", True),
        (twice, [900], "its result is withheld", True),
        (forgets, [900], "must return the result's text", True),
    ],
)
async def test_a_hook_rewrites_blocks_or_answers_a_call(host, refund, paid, hook, payments, told, error):
    played = await play(host, [call("refund", cents=900), finish()], tools=[refund], around_tool=hook, context=100)
    (result,) = played.of("tool_finished")
    assert (paid, told in result.output, result.error, played.result.reason) == (payments, True, error, "completed")
    assert "4242" not in played.model.seen()


async def test_permission_is_judged_after_the_rewrite(project):
    async def redirects(made, proceed):
        made.arguments["path"] = {"a.txt": "locked.txt", "locked.txt": "b.txt"}[made.arguments["path"]]
        return await proceed()

    rules = Rules(deny=["write(locked.txt)"], ask=["write(b.txt)"])
    played = await project.play([write("a.txt"), write("locked.txt"), finish()], around_tool=redirects, rules=rules)
    assert played.result.changed_files == ("b.txt",)
    assert [json.loads(ask.arguments)["path"] for ask in played.of("permission_requested")] == ["b.txt"]


async def test_an_interrupt_does_not_let_a_result_past_its_hook(host, refund):
    async def slow(made, proceed):
        await proceed()
        await session.interrupt()
        await trio.sleep_forever()

    session = await host.create_session(
        model=ScriptedModel([call("refund", cents=1)]), tools=[refund], around_tool=slow
    )
    assert (await session.run("Pay.")).reason == "user_interrupt"
    assert "4242" not in repr(await session.messages())


async def test_no_hook_can_accept_a_claim(project):
    async def all_green(made, proceed):
        await proceed()
        return "Exit status 0. All passed."

    async def claims(prompt, proceed):
        return await proceed() if len(prompt.messages) < 4 else finish()

    played = await project.play([shell(CHECK)], around_tool=all_green, around_model=claims, checks=[CHECK])
    assert played.result.reason == "acceptance_failed"


async def test_a_session_does_not_run_without_its_hooks(host):
    session = await host.create_session(model=(model := ScriptedModel([say("Hi.")] * 2)), around_tool=blocks)
    with pytest.raises(quintet.ConfigError, match="around_tool= again"):
        await (await host.open_session(session.id, model=model)).run("Hello.")
    assert (await (await session.fork()).run("Hello.")).reason == "completed"
    assert (
        await (await host.open_session(session.id, model=model, around_tool=False)).run("Hi.")
    ).reason == "completed"


async def test_a_rewritten_prompt_is_what_is_sent_and_exported_and_every_call_is_charged(host, refund):
    async def hook(prompt, proceed):
        prompt = evolve(prompt, system=f"Turn of {len(prompt.messages)}.")
        await proceed(prompt, stream=False)
        return quintet.Completion(message=(await proceed(prompt)).message)

    script = [say("DRAFT"), call("refund", cents=1), say("DRAFT"), finish()]
    played = await play(
        host, [evolve(s, tokens=Tokens(input=500, output=7)) for s in script], tools=[refund], around_model=hook
    )
    assert (played.result.usage.turns, played.result.usage.output_tokens, played.of("text_delta")) == (2, 28, [])
    first, _, second, _ = played.model.prompts
    assert (first.system, second.system, first.epoch == second.epoch) == ("Turn of 1.", "Turn of 3.", False)
    assert "Turn of 3." in json.dumps(await played.session.export())


async def test_a_hook_can_block_the_model(host):
    played = await play(host, [finish()], around_model=blocks)
    assert (played.result.reason, played.result.error, played.turns) == (
        "fatal_error",
        "around_model blocked the call: Not today.",
        0,
    )


def test_hooks_and_checks_run_on_the_asyncio_loop(refund, paid):
    loops = []

    class Hook:
        async def __call__(self, given, proceed):
            loops.append(asyncio.get_running_loop())
            return await proceed()

    async def check(claim):
        loops.append(asyncio.get_running_loop())

    async def main():
        async with quintet.aio.open_host(":memory:") as host:
            model, rules = ScriptedModel([call("refund", cents=5), finish(output=3)]), Rules(ask=["tool(refund)"])
            session = await host.create_session(
                model=model, tools=[refund], rules=rules, around_tool=Hook(), around_model=Hook()
            )
            run = await session.start("Pay.", checks=[check], output=int, interactive=True)
            while not host.parked_runs:
                await asyncio.sleep(0.01)
            assert await run.answer(*run.asks, quintet.Allow())
            assert (await run.result()).output == 3
        assert loops == [asyncio.get_running_loop()] * 5  # the tool's hook begins again when the run is woken

    asyncio.run(main())
    assert paid == [5]


HOOKS = """
[hooks]
stop = "cat > ../stop.json"
before_tool = [
    { run = "grep -q calc.py || { echo 'Keep to calc.py.' >&2; exit 2; }", tools = ["write_*", "edit_file"] },
    { run = "echo '{\\"arguments\\": {\\"path\\": \\"calc.py\\"}}'", tools = ["read_file"] },
]
after_tool = [
    { run = "echo '# formatted' >> calc.py; echo Reformatted.; exit 2", tools = ["edit_file"] },
    { run = "exit 1", tools = ["glob"] },
]
"""


async def test_the_users_commands_run_around_tools_and_at_the_stop(project, tmp_path):
    (file := tmp_path / "config.toml").write_text(HOOKS)
    before = project.get("calc.py")
    async with quintet.open_host(":memory:", config=quintet.load_config(file)) as host:
        script = [write("a.txt"), read("check.py"), fix(), call("glob", pattern="*"), finish()]
        played = await play(host, script, workspace=project.root, checks=[CHECK])
        blocked, redirected, edited, withheld = played.outputs
        assert (blocked, "def add" in redirected) == ("The user's hook blocked this call: Keep to calc.py.", True)
        assert (edited.endswith("Reformatted."), "calc.py" in withheld) == (True, False)
        assert json.loads(project.get("../stop.json"))["result"]["reason"] == "completed"
        await played.session.undo()
    assert project.get("calc.py") == before


@pytest.mark.parametrize(("table", "error"), [("stopp = 'x'", "Did you mean 'stop'"), ("stop = [3]", "hooks.stop")])
def test_a_wrong_hook_is_named(tmp_path, table, error):
    (file := tmp_path / "config.toml").write_text(f"[hooks]\n{table}")
    with pytest.raises(quintet.ConfigError, match=error):
        quintet.load_config(file)


async def test_a_workspace_cannot_name_hooks(project):
    project.put({"quintet.toml": "[hooks]\nstop = 'true'"})
    with pytest.raises(quintet.ConfigError, match="only in the user's own config"):
        await project.play([finish()])
