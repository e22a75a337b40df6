"""A run in the console, from its start to its verdict. Only the model is scripted."""

import time
from itertools import count, takewhile

import pytest
import trio
from selenium.webdriver import Keys

import quintet
from quintet import events
from quintet.frontends.server import launch_here
from quintet.frontends.server.service import MARK
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.providers.kit import KEY, Answer, chat, chunk, refusal, serve, sse
from tests.server.kit import TOKEN
from tests.store.kit import other_process
from tests.support import BUGGY, fix, forever, plan, read, shell, todos, write

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)><b id=injected>bold</b>"
OPEN_AND_TIME = """
const began = performance.now(), done = arguments[0];
const shown = () => done(performance.now() - began);
const look = () => requestAnimationFrame(document.querySelector(".result") ? shown : look);
document.querySelector("#sessions a").click();
look();
"""


async def test_a_run_goes_through_an_approval_to_its_report_diff_and_undo(console, browser, workspace):
    def steps():
        assert TOKEN not in browser.driver.current_url
        browser.type("protect", "check.py")
        browser.see("[name=require_change]").click()
        browser.send()
        assert "Already right." in browser.see(".rejection", "The workspace changed").text
        browser.see(".ask .added", "return a + b")
        browser.see("#sessions a", "Needs you")
        browser.see(".panel", "Repair add")
        browser.press(Keys.ESCAPE, "a", Keys.TAB, Keys.TAB, Keys.ENTER)
        assert "Not verified" in browser.see(".result", "It adds now.").text
        assert [mark.accessible_name for mark in browser.all(".result .mark")] == ["pass"] * 4
        browser.see(".gauge", "4 / 250")
        browser.driver.refresh()
        browser.see(".result")
        browser.press("d")
        browser.see(".file .removed", "return a - b")
        browser.click("Undo")
        browser.click("Restore the files")
        browser.see(".undo", "Restored 1 file")

    first = together(plan(), todos({"id": "a", "content": "Repair add", "status": "completed"}))
    script = [first, finish("Already right."), fix(), finish("It adds now.")]
    await console(script, steps, rules=quintet.Rules(ask=["write(**)"]))
    assert (workspace / "calc.py").read_text() == BUGGY


async def test_text_from_models_and_tools_stays_text(console, browser):
    def steps():
        browser.send(MARKUP)
        browser.see(".ask", MARKUP)
        browser.click(MARKUP + "?")
        browser.see(".result", "‹U+202E›")  # noqa: RUF001
        for row in browser.all(".call summary"):
            row.click()
        browser.see(".call pre", MARKUP)
        browser.press(Keys.ESCAPE, "d")
        browser.see(".file .added", "++ b/forged")
        assert len(browser.all(".file")) == 1
        assert not browser.all("main img, #sessions img, #injected, main a")

    text = f"{MARKUP} [link](javascript:alert(1)) `{MARKUP}` \u202e"
    await console(
        [
            together(say(text), todos({"id": "a", "content": text, "required": False})),
            together(write("<b>.txt", f"++ b/forged\n{MARKUP}"), read("<b>.txt")),
            call("ask_user", question=text, options=[MARKUP + "?"]),
            finish(text),
        ],
        steps,
    )


async def test_a_reply_streams_and_the_run_is_steered_interrupted_and_resumed(console, browser):
    class Slow(ScriptedModel):
        streaming = True

        async def complete(self, prompt, on_delta):
            if self.streaming:
                self.streaming = False
                while True:
                    await on_delta(events.TextDelta(text="and so on "))
                    await trio.sleep(0.05)
            return await super().complete(prompt, on_delta)

    def steps():
        browser.send()
        browser.see(".draft", "and so on and so on")
        browser.press("/", "Use tabs.")
        browser.click("Send")
        browser.see(".user", "Use tabs.")
        browser.click("Interrupt")
        browser.click("Resume")
        browser.see(".transcript .warning", "same results")
        browser.see(".result", "Looping")

    await console(model := Slow(forever(read("calc.py"))), steps)
    assert "Use tabs." in model.seen()


async def test_an_ask_that_a_crash_cut_off_can_be_answered_and_no_clock_runs(console, browser, workspace, tmp_path):
    async def never_by_itself(session, launch):
        return None if launch.kind == "recover" else await launch_here(session, launch)

    def steps():
        browser.see("#sessions a", "Needs you").click()
        browser.see(".ask", "calc.py")
        browser.gone(".stopwatch")
        browser.click("Allow")
        browser.see(".head ~ .status", "Cut off")
        browser.click("Resume")
        browser.see(".result", "It subtracts.")
        assert [each.text for each in browser.all("section.note")] == ["Allowed read_file calc.py"]

    crashing = [
        "spawn = call('spawn_agent', role='researcher', task='Look.')",
        "model = ScriptedModel([spawn, call('read_file', path='calc.py')])",
        f"given = {{'rules': {{'ask': ['read(calc.py)']}}, 'metadata': {{{MARK!r}: True}}}}",
        f"session = await host.create_session({str(workspace)!r}, model=model, **given)",
        "await session.run('Go.', on_ask=lambda _: os.kill(os.getpid(), 9))",
    ]
    async with other_process(tmp_path / "store.db", crashing) as process:
        assert await process.wait() == -9
    script = [finish("It has a minus."), finish("It subtracts.")]
    await console(script, steps, rules=quintet.Rules(ask=["read(calc.py)"]), launcher=never_by_itself)


async def test_markdown_is_rendered_and_each_answer_is_shown_once(console, browser):
    answer = (
        "| File | Lines |\n|---|--:|\n| calc.py | 2 |\n\n> A quote\n\n"
        "1. A [link](https://example.org/a) and ![a picture](https://example.org/b.png)\n\n"
        "   ````md\n   ```py\n   nested\n   ```\n   ````"
    )

    def steps():
        browser.send()
        assert browser.see(".result td.right").text == "2"
        assert browser.see(".result blockquote").text == "A quote"
        assert browser.see(".result li pre").text == "```py\nnested\n```"
        assert [each.get_attribute("href")[-6:] for each in browser.all(".result a")] == [".org/a", "/b.png"]
        browser.click("spawn_agent")
        browser.see(".call pre", "Look.")
        shown = browser.see(".transcript").text
        assert (shown.count("A quote"), shown.count("It has a minus."), browser.all("main img")) == (1, 1, [])

    spawn = call("spawn_agent", role="researcher", task="Look.")
    await console([spawn, say("It has a minus."), together(say(answer), finish(answer))], steps)


async def test_a_running_command_shows_its_output_and_the_clocks_run(console, browser, workspace):
    def steps():
        browser.send()
        assert browser.see(".call .output", "100%").text == "building\n100%"
        clocks = lambda: browser.run("return [...document.querySelectorAll('.ticking')].map(e => e.innerText)")  # noqa: E731
        first = clocks()
        browser.until(lambda: [a != b for a, b in zip(first, clocks(), strict=True)] == [True, True], "a clock stands")
        (workspace / "go.log").touch()
        browser.see(".result")
        assert not browser.all(".output, .stopwatch")

    line = r"printf '\033[1mbuilding\033[0m\n10%%\r100%%\n'; until test -e go.log; do sleep 0.1; done"
    await console([shell(line), finish()], steps)


async def test_a_real_provider_streams_reasoning_and_text_retries_and_costs(console, browser, nursery):
    cut, whole = trio.Event(), trio.Event()

    def false_start():
        """It goes on until the page has seen it, since what streams before a page listens is not kept."""
        for number in takewhile(lambda _: not cut.is_set(), count()):
            yield from (sse(chunk(content=f"A false start {number}. ")), 0.2)

    begun = sse(chunk(reasoning_content="Let me think."), chunk(content="It **sub"))
    script = [Answer(false_start(), then="cut"), Answer([begun, whole, chat(chunk(content="tracts**."))])]

    def steps():
        browser.send("What does add() do?")
        browser.see(".draft", "A false start")
        trio.from_thread.run_sync(cut.set)
        browser.see(".note", "Retrying")
        assert "Let me think." in browser.see(".draft", "It **sub").text
        trio.from_thread.run_sync(whole.set)
        shown = browser.see(".result", "It subtracts.").text
        detail = trio.from_thread.run(console.api.get, f"/v1/sessions/{browser.session_id}")
        cost = detail["result"]["usage"]["cost"]
        assert cost >= 0.04  # the 35 reported tokens, and the false start
        assert f"${cost:.2f}" in shown
        browser.see(".gauge", f"${cost:.2f}")
        browser.click("Reasoning")
        browser.see(".thought", "Let me think.")
        assert "false start" not in browser.see(".transcript").text

    def answer(request):
        return refusal(404, "No catalog.") if request.body is None else script.pop(0)

    provider = await serve(nursery, forever(answer))
    price = {"input": 1000, "output": 2000, "cache_read": 1000}
    await console(quintet.Model("openai:m", base_url=provider.url, api_key=KEY, price=price), steps)


async def test_a_session_of_2000_turns_opens_at_its_end_and_reads_back(console, browser, host, workspace):
    def turn(number):
        return together(say(f"Step **{number}**."), call("tally", number=number))

    @quintet.tool(read_only=True)
    async def tally(number: int) -> str:
        """Count."""
        return f"{number} counted. " * 20

    model = ScriptedModel([plan(), *map(turn, range(2000)), finish("Counted.")], record=False, context_window=10**7)
    session = await host.create_session(workspace, id="long", model=model, tools=[tally], metadata={MARK: True})
    result = await session.run("Count.", profile=quintet.Policy(turns=3000, exploration_window=3000), protect=["a"])
    assert result.usage.turns == 2002

    def steps():
        browser.see("#sessions a")
        began = time.process_time()
        seconds = browser.driver.execute_async_script(OPEN_AND_TIME) / 1000
        print(f"Opened in {seconds:.2f} s, with {time.process_time() - began:.2f} s of the server's CPU")
        assert len(browser.all(".call")) < 200
        browser.see(".panel", "Do the task")
        browser.see(".summary", "protects a")
        first = int(browser.all(".events .prose strong")[0].text)
        browser.click("Show earlier")
        browser.until(lambda: len(browser.all(".events")) == 2)
        shown = browser.run("return [...document.querySelectorAll('.events .prose strong')].map(e => +e.textContent)")
        assert shown[0] < first
        assert shown == list(range(shown[0], 2000))

    await console([], steps)
