"""Going on with the next model when one fails for good."""

import json

import pytest
from attrs import evolve

import quintet
from quintet import Budget, ConfigError, Ending, Failure, Model, Price
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.providers import kit
from tests.providers.kit import chat, chunk, refusal, serve
from tests.support import events_of, forever, play

DOWN = Failure(message="It is down.")
KNOWN = {"context_window": 100_000, "price": {"input": 1, "output": 1}}


def named(name, script, rate=1, **settings):
    model = ScriptedModel(script, price=Price(input=rate, output=rate, cache_read=0, cache_write=0), **settings)
    model.name = name
    return model


@quintet.tool
async def echo(text: str) -> str:
    return text


@pytest.mark.parametrize("failure", [DOWN, evolve(say("No."), ending=Ending.REFUSED)])
async def test_the_window_the_price_and_the_ledger_follow_the_model_in_use(host, failure):
    first = named("first", [call("echo", text="one"), failure, finish("Back.")])
    spares = [
        named("second", forever(DOWN)),
        named("third", [call("echo", text="two"), finish()], 9, context_window=50_000),
    ]
    played = await play(host, first, fallback_model=spares, tools=[echo])
    assert (played.result.reason, played.outputs, len(spares[0].prompts)) == ("completed", ["one", "two"], 1)
    assert "from second to the fallback model third. It is down." in played.of("notice")[-1].message
    assert played.of("budget_checked")[-1].context_window == 50_000
    entry = played.of("ledger_reconciled")[-1].entry
    assert (entry.model, entry.cost) == (
        "third",
        pytest.approx((entry.reconciled.input + entry.reconciled.output) * 9e-6),
    )
    assert (await played.session.run("Again.")).answer == "Back."


async def test_the_last_failure_ends_the_run_and_a_resume_begins_with_the_first_model(host):
    played = await play(host, [DOWN, finish("Back.")], fallback_model=named("spare", [Failure(message="So is this.")]))
    assert (played.result.reason, played.result.message) == ("fatal_error", "So is this.")
    assert (await played.session.resume()).answer == "Back."


async def test_a_summary_that_fails_goes_to_the_fallback_and_no_history_is_dropped(host):
    talk = [together(say("Let me think. " * 200), call("echo", text=str(n))) for n in range(20)]
    first = named("first", talk, context_window=8000, summary=DOWN)
    played = await play(host, first, fallback_model=named("spare", [finish()], context_window=6000), tools=[echo])
    assert (played.result.reason, "summary" in played.of("compact_applied")[-1].methods) == ("completed", True)
    assert not any("drop" in applied.methods for applied in played.of("compact_applied"))


async def test_what_a_failed_model_had_streamed_is_voided(host):
    played = await play(host, [evolve(say("Well"), ending=Ending.REFUSED)], fallback_model=named("spare", [say("Hi.")]))
    kinds = [event.type for event in played.events if event.type in ("text_delta", "reply_restarted")]
    assert (kinds[-2:], played.result.answer) == (["reply_restarted", "text_delta"], "Hi.")


async def test_a_subagent_starts_on_the_model_in_use(project):
    spare = named("spare", [call("spawn_agent", role="researcher", task="Look."), finish("Seen."), finish()])
    played = await project.play(forever(DOWN), fallback_model=spare)
    assert (played.result.reason, played.turns, "Seen." in spare.seen()) == ("completed", 1, True)


async def test_reasoning_and_keys_go_only_to_their_own_provider(host, nursery, monkeypatch):
    monkeypatch.setenv("FIRST_KEY", kit.KEY)
    monkeypatch.setenv("SPARE_KEY", spare_key := "spare-0123456789")
    first = await serve(nursery, [kit.STREAMS["anthropic"], refusal(402, "No credit.")])
    spare = await serve(nursery, [chat(chunk(content="Done."))])

    @quintet.tool
    async def read(path: str) -> str:
        return f"{kit.KEY} {spare_key}"

    made = await host.create_session(
        model=Model("anthropic:a", base_url=first.url, api_key_env="FIRST_KEY", **KNOWN),
        fallback_model=Model("openai:b", base_url=spare.url, api_key_env="SPARE_KEY", **KNOWN),
    )
    session = await host.open_session(made.id, tools=[read])
    assert (await session.run("Go.")).answer == "Done."
    assert spare.requests[0].headers["authorization"] == f"Bearer {spare_key}"
    seen = json.dumps([spare.bodies, repr(await events_of(session))])
    assert [each for each in (kit.SIGNATURE, kit.KEY, spare_key) if each in seen] == []
    assert spare_key not in json.dumps(first.bodies)


@pytest.mark.parametrize(
    ("model", "fallback", "cause"),
    [
        (named("first", []), "anthropic:m", "fallback.*ANTHROPIC_API_KEY"),
        (named("first", []), "nobody:m", "Unknown provider"),
        (named("first", []), [3], "not int"),
        (named("first", []), ScriptedModel([]), "No price is known for scripted"),
        (Model("openai:m", api_key="own"), "openai:n", "key of its own"),
    ],
)
async def test_a_fallback_that_could_not_work_is_refused_before_any_call(host, model, fallback, cause):
    with pytest.raises(ConfigError, match=cause):
        await (await host.create_session(model=model, fallback_model=fallback)).run("Go.", budget=Budget(max_cost=1))


@pytest.mark.parametrize("listed", ['"spare"', '["spare"]'])
async def test_the_configs_fallback_serves_all_but_a_session_with_its_own_key(nursery, tmp_path, listed):
    server = await serve(
        nursery, forever(lambda r: chat(chunk(content="Hi.")) if r.body["model"] == "b" else refusal(401, ""))
    )
    known = f'base_url = "{server.url}"\ncontext_window = 100000\nprice = {{ input = 1, output = 1 }}'
    (file := tmp_path / "c.toml").write_text(
        f'fallback_model = {listed}\n[models.spare]\nmodel = "openai:b"\n[models.openai]\n{known}'
    )
    async with quintet.open_host(store=tmp_path / "s.db", config=quintet.load_config(file)) as host:
        choices = [
            {"model": "openai:a"},
            {"model": Model("openai:a", api_key="own")},
            {"model": "openai:a", "fallback_model": []},
        ]
        reasons = [(await (await host.create_session(**each)).run("Hi.")).reason for each in choices]
    assert reasons == ["completed", "fatal_error", "fatal_error"]
