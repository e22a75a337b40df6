"""The console in headless Chromium, mounted under a prefix. Only the model is scripted."""

import pytest
import trio
from selenium.webdriver import Keys
from starlette.applications import Starlette
from starlette.routing import Mount

import quintet
from quintet import events
from quintet.frontends.server import launch_here, open_app
from quintet.frontends.server.service import MARK
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.server.browser import open_browser
from tests.server.kit import TOKEN, listening
from tests.store.kit import other_process
from tests.support import BUGGY, PYTHON, fix, forever, plan, read, todos, write

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)><b id=injected>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def console(host, workspace, browser):
    """Runs the steps of a person in a thread, with the console open on the page for a new run."""

    async def use(script, steps, **options):
        def person():
            browser.driver.get(f"{api.url}/#token={TOKEN}")
            try:
                browser.type("workspace", "work")
                steps()
                assert browser.complaints() == []
            finally:
                browser.driver.get("about:blank")

        model = script if isinstance(script, ScriptedModel) else ScriptedModel(script)
        async with (
            open_app(host, root=workspace.parent, token=TOKEN, model=model, **options) as app,
            listening(Starlette(routes=[Mount("/agents", app)]), "/agents") as api,
        ):
            await trio.to_thread.run_sync(person)

    return use


def start(browser, prompt="Make add() correct."):
    browser.type("prompt", prompt + Keys.CONTROL + Keys.ENTER)


async def test_a_run_goes_through_an_approval_to_its_report_diff_and_undo(console, browser, workspace):
    def steps():
        assert TOKEN not in browser.driver.current_url
        browser.type("protect", "check.py")
        browser.see("[name=require_change]").click()
        start(browser)
        assert "Already right." in browser.see(".rejection", "The workspace changed").text
        browser.see(".ask .added", "return a + b")
        browser.see("#sessions a", "Needs you")
        browser.see(".panel", "Repair add")
        browser.press("a", Keys.TAB, Keys.TAB, Keys.ENTER)
        assert "Not verified" in browser.see(".result", "It adds now.").text
        assert [mark.accessible_name for mark in browser.all(".result .mark")] == ["pass"] * 4
        browser.see(".gauge", "4 / 250")
        browser.driver.refresh()
        browser.see(".result")
        browser.press("d")
        browser.see(".file .removed", "return a - b")
        browser.click("Undo")
        browser.driver.switch_to.alert.accept()
        browser.see("#toast", "Restored 1 file")

    first = together(plan(), todos({"id": "a", "content": "Repair add", "status": "completed"}))
    script = [first, finish("Already right."), fix(), finish("It adds now.")]
    await console(script, steps, rules=quintet.Rules(ask=["write(**)"]))
    assert (workspace / "calc.py").read_text() == BUGGY


async def test_text_from_models_and_tools_stays_text(console, browser):
    def steps():
        start(browser, MARKUP)
        browser.see(".ask", MARKUP)
        browser.click(MARKUP + "?")
        browser.see(".result", "‹U+202E›")  # noqa: RUF001
        for row in browser.all(".call summary"):
            row.click()
        browser.see(".call pre", MARKUP)
        browser.press("d")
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
        start(browser)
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


async def test_what_a_crash_left_open_neither_spins_nor_asks(console, browser, workspace, tmp_path):
    async def never_by_itself(session, launch):
        return None if launch.kind == "recover" else await launch_here(session, launch)

    def steps():
        browser.see("#sessions a", "Cut off").click()
        browser.see(".ask", "calc.py")
        browser.see(".panel", "The checks' own tooling is unchanged")
        assert browser.all("[name=protect]")[-1].get_property("value") == ""
        assert {each.value_of_css_property("animation-name") for each in browser.all(".mark.busy")} == {"none"}
        assert not any(each.is_displayed() for each in browser.all(".ask button"))
        browser.click("Resume")
        browser.see(".ask button", "Allow")
        browser.see(".note", "Not answered")
        assert [each.accessible_name for each in browser.all(".subagent .mark")] == ["skipped", "pending"]

    crashing = [
        "spawn = call('spawn_agent', role='researcher', task='Look.')",
        "model = ScriptedModel([spawn, call('read_file', path='calc.py')])",
        f"given = {{'rules': {{'ask': ['read(calc.py)']}}, 'metadata': {{{MARK!r}: True}}}}",
        f"session = await host.create_session({str(workspace)!r}, model=model, **given)",
        f"await session.run('Go.', checks=['{PYTHON} -m doctest'], on_ask=lambda _: os.kill(os.getpid(), 9))",
    ]
    async with other_process(tmp_path / "store.db", crashing) as process:
        assert await process.wait() == -9
    await console([read("calc.py")], steps, rules=quintet.Rules(ask=["read(calc.py)"]), launcher=never_by_itself)


async def test_a_refusal_is_shown_and_loses_no_typing(console, browser):
    def steps():
        browser.type("checks", "a && b")
        start(browser, "Keep me.")
        browser.see("#toast", "without a shell")
        assert browser.see("[name=prompt]").get_property("value") == "Keep me."
        browser.driver.get(f"{browser.driver.current_url}#token=wrong")
        browser.see("[role=alert]", "did not take that token")
        browser.type("token", TOKEN + Keys.ENTER)
        browser.see("#sessions", "No sessions yet.")
        assert all(" 400 " in line or " 401 " in line for line in browser.complaints())

    await console([], steps)
