"""Observers, logs and spans, from runs with a scripted model."""

import asyncio
import logging
import subprocess
import sys

import pytest
import trio

import quintet
from quintet import aio
from quintet.providers import retry
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.providers.kit import KEY, chat, chunk, refusal, serve
from tests.support import CHECK, fix, play, read


@pytest.fixture
def traces(monkeypatch):
    """Sets a tracer provider for one test. OpenTelemetry has no public way to take one back."""
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    exporter.tracer = provider.get_tracer("test")
    return exporter


def tree(traces, parent=None):
    """Each span as its name, with its error and its children if it has any."""
    spans = sorted(traces.get_finished_spans(), key=lambda span: span.start_time)
    found = []
    for span in spans:
        if (span.parent and span.parent.span_id) == parent:
            name = " !".join([span.name, *filter(None, [span.attributes.get("error.type")])])
            found.append({name: below} if (below := tree(traces, span.context.span_id)) else name)
    return found


def named(traces, prefix):
    return [span for span in traces.get_finished_spans() if span.name.startswith(prefix)]


async def test_an_observer_sees_every_event_until_it_is_removed_and_may_raise(host):
    seen = []
    host.observe(lambda event: 1 / 0)
    remove = host.observe(seen.append)
    played = await play(host, [say("One.")])
    remove()
    await play(host, [say("Two.")])
    assert played.result.reason == "completed"
    assert [event for event in seen if event.seq] == [event for event in played.events if event.seq]
    assert [event.payload.text for event in seen if event.type == "text_delta"] == ["One."]


async def test_spans_nest_under_the_callers_span(project, traces):
    with traces.tracer.start_as_current_span("request"):
        await project.play([together(read("absent"), call("made_up")), fix(), finish()], checks=[CHECK])
    turns = [
        {"turn": ["chat scripted", "execute_tool read_file !tool_error", "execute_tool made_up !not_run"]},
        {"turn": ["chat scripted", "execute_tool edit_file"]},
        {"turn": ["chat scripted"]},
    ]
    assert tree(traces) == [{"request": [{"invoke_agent quintet": turns}]}]
    (run,) = named(traces, "invoke_agent")
    assert run.attributes["quintet.verified_by"] == "caller"
    assert all(run.start_time <= span.start_time <= span.end_time <= run.end_time for span in named(traces, "e"))


def test_under_asyncio_too(tmp_path, traces):
    async def main():
        async with aio.open_host(tmp_path / "store.db") as host:
            with traces.tracer.start_as_current_span("request"):
                await play(host, [say("Hello.")])

    asyncio.run(main())
    assert tree(traces) == [{"request": [{"invoke_agent quintet": [{"turn": ["chat scripted"]}]}]}]


async def test_a_subagents_spans_are_under_the_call_that_spawned_it(project, traces):
    await project.play([call("spawn_agent", role="reviewer", task="Look."), finish("Fine."), finish()])
    child = {"invoke_agent reviewer": [{"turn": ["chat scripted"]}]}
    turns = [{"turn": ["chat scripted", {"execute_tool spawn_agent": [child]}]}, {"turn": ["chat scripted"]}]
    assert tree(traces) == [{"invoke_agent quintet": turns}]


async def test_a_failed_model_call_marks_its_span_and_the_runs(host, traces):
    await play(host, [quintet.Failure(message="No.")])
    assert tree(traces) == [{"invoke_agent quintet !fatal_error": [{"turn": ["chat scripted !fatal_error"]}]}]


async def test_a_tools_span_lasts_as_long_as_the_tool_and_a_summary_is_a_model_call(host, traces):
    @quintet.tool(read_only=True)
    async def slow(n: int) -> str:
        await trio.sleep(0.01)
        return "word " * 40

    script = [*(together(say("word " * 600), call("slow", n=n)) for n in range(8)), finish()]
    await play(host, ScriptedModel(script, context_window=6000), tools=[slow], builtin_tools=False)
    assert min(span.end_time - span.start_time for span in named(traces, "execute_tool")) >= 1e7
    assert any(span.attributes.get("quintet.purpose") == "summary" for span in named(traces, "chat"))


async def run_over_http(host, nursery, monkeypatch, *script):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)
    replies = iter(script)
    server = await serve(nursery, [lambda request: next(replies) if request.body else refusal(404, "")] * 9)
    model = quintet.Model("openai:m", base_url=server.url, api_key=KEY, context_window=50_000)
    return await (await host.create_session(model=model, builtin_tools=False)).run("A private prompt")


async def test_attributes_follow_the_conventions_and_hold_no_words(host, nursery, monkeypatch, traces):
    conventions = pytest.importorskip("opentelemetry.semconv._incubating.attributes.gen_ai_attributes")
    result = await run_over_http(host, nursery, monkeypatch, chat(chunk(content="A private answer")))
    (span,) = named(traces, "chat")
    assert (span.name, span.kind.name) == ("chat m", "CLIENT")
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": result.session_id,
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 20,
    }
    assert expected.items() <= dict(span.attributes).items()
    await play(host, [call("todo_write", todos=["private"]), finish("private")])
    used = {name for span in named(traces, "") for name in span.attributes if name.startswith("gen_ai.")}
    used.remove("gen_ai.usage.cache_write.input_tokens")  # named so since the conventions left this package
    assert used <= {value for value in vars(conventions).values() if isinstance(value, str)}
    assert not any("private" in span.to_json() for span in named(traces, ""))


async def test_the_log_tells_of_starts_retries_and_stops_without_keys_or_words(host, nursery, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "quintet")
    busy, bad_key = refusal(500, f"Busy\nfor {KEY}"), refusal(401, f"Wrong key {KEY}")
    good = await run_over_http(host, nursery, monkeypatch, busy, chat(chunk(content="A private answer")))
    await run_over_http(host, nursery, monkeypatch, bad_key)
    records = [record for record in caplog.records if record.name == "quintet"]
    assert [record.levelname for record in records] == ["INFO", "WARNING", "INFO", "INFO", "ERROR"]
    assert (records[2].session_id, records[2].run_id) == (good.session_id, good.run_id)
    assert "stopped: completed" in records[2].getMessage()
    assert not any(word in record.getMessage() for record in records for word in (KEY, "private", "\n"))


def test_without_a_provider_nothing_of_opentelemetry_is_imported_and_nothing_is_printed(tmp_path):
    program = """
import sys, trio, quintet
from quintet.testing import ScriptedModel
async def main():
    async with quintet.open_host("store.db") as host:
        await (await host.create_session(model=ScriptedModel([]))).run("Go")
trio.run(main)
print([name for name in sys.modules if name.startswith("opentelemetry")])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
