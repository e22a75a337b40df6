"""Finding projects and sessions, on any screen and through a lost connection. Only the model is scripted."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
import trio
from selenium.webdriver import Keys

import quintet
from quintet.frontends.server.service import MARK
from quintet.testing import ScriptedModel, call, finish
from tests.console.browser import PHONE, TURNED
from tests.server.kit import TOKEN
from tests.support import Project, fix, forever

pytestmark = pytest.mark.slow


async def add_sessions(host, workspace, count):
    for number in range(count):
        await host.create_session(workspace, id=f"idle-{number}", model=ScriptedModel([]), metadata={MARK: True})


async def test_the_start_page_offers_projects_with_their_tests(console, browser, host, workspace):
    files = {
        "clients/web/package.json": '{"scripts": {"test": "node --test"}}',
        "api/go.mod": "module api",
        ".old/go.mod": "",
    }
    Project(host, workspace.parent).put(files | {"clients/web/node_modules/a/package.json": "{}"})

    def steps():
        offered = ["api\ngo test ./...", "clients/web\nnpm test", "work\nno tests found"]
        browser.until(lambda: [each.text for each in browser.all("[role=option]")] == offered)
        browser.send()
        browser.see(".picker .problem", "Choose the project")
        browser.type("workspace", "nowhere" + Keys.CONTROL + Keys.ENTER)
        browser.see(".picker .problem", "There is no folder 'nowhere'")
        browser.type("workspace", "WEB" + Keys.ENTER)
        assert browser.value("workspace") == "clients/web"
        browser.click("Require all to pass")
        assert browser.value("checks") == "npm test"
        browser.type("protect", "../x" + Keys.CONTROL + Keys.ENTER)
        browser.see(".field:has([name=protect]) .problem", "Cannot protect")

    await console([], steps, refused=[400, 404])
    assert await host.list_sessions() == []


async def test_waiting_sessions_are_pinned_and_all_prompts_are_searched(console, browser, host, workspace):
    old = await host.create_session(workspace, model=ScriptedModel(forever(finish())), metadata={MARK: True})
    await old.run("Repair the invoice.")
    await old.run("Now round the cents.")

    def steps():
        browser.send("Ask me.")
        browser.see(".ask")
        trio.from_thread.run(add_sessions, host, workspace, 120)
        browser.see("#sessions button", "Show older")
        assert browser.all("#sessions a")[0].text.startswith("Ask me.\nNeeds you")
        assert (browser.see("#sessions .count").text, browser.driver.title) == ("1", "(1) Quintet")
        browser.driver.refresh()
        browser.see(".ask")
        passed = 0
        while browser.press(Keys.TAB) or browser.run("return !document.activeElement.closest('main')"):
            passed += 1
        assert passed < 10
        browser.press(Keys.ESCAPE, "f", Keys.TAB, Keys.ARROW_DOWN)
        assert browser.focused.get_attribute("href").endswith("idle-119")
        browser.press("f", "Cents invoice")
        browser.until(lambda: [each.text for each in browser.all("#sessions .title")] == ["Repair the invoice."])

    await console([call("ask_user", question="Which?")], steps)


async def test_a_phone_gives_the_transcript_most_of_its_screen_and_has_the_search(console, browser):
    def steps():
        browser.resize(PHONE)
        browser.send("Fix the sum.")
        browser.see(".ask")
        for size in TURNED, PHONE:
            browser.resize(size)
            assert browser.see(".scroller").size["height"] > 0.68 * size[1]
            assert browser.run("return document.documentElement.scrollWidth") == size[0]
        browser.click("Details")
        browser.see(".gauge", "Turns")
        browser.see("#menu", "1").click()
        browser.see("#search").send_keys("nothing")
        browser.see("#sessions", "No session matches.")
        browser.click("New run")
        browser.gone("#side")

    await console([fix()], steps, rules=quintet.Rules(ask=["write(**)"]))


async def test_the_page_follows_a_server_that_stops_freezes_and_deletes(browser, host, workspace, tmp_path):
    await add_sessions(host, workspace, 2)

    def start(port):
        argv = [sys.executable, "-m", "quintet.frontends.cli", "serve", f"--port={port}", "--model=openai:m"]
        argv += [f"--root={tmp_path}", f"--store={tmp_path}/store.db", "--base-url=http://127.0.0.1:9/v1"]
        env = os.environ | {"QUINTET_TOKEN": TOKEN}
        process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=env))
        stack.callback(process.kill)
        return process, re.search(r"http://[\d.]+:(\d+)", process.stdout.readline())

    def steps():
        process, address = start(0)
        browser.driver.get(f"{address[0]}/#token={TOKEN}")
        browser.see("#link", "Live")
        process.kill()
        process.wait()
        browser.see("#offline", "cannot be reached")
        browser.see("#sessions a").click()
        browser.see("h1", "Opening the session")
        process, _ = start(address[1])
        browser.see(".head", "idle-1")

        browser.resize(PHONE)
        process.send_signal(signal.SIGSTOP)
        browser.see("#offline", "does not answer")
        assert browser.all("#link")[0].get_property("textContent") == "Reconnecting"
        process.send_signal(signal.SIGCONT)
        browser.until(lambda: not browser.all("#offline")[0].text)

        browser.type("prompt", "Unsent words.")
        trio.from_thread.run(host.delete_session, "idle-1")
        assert "Unsent words." in browser.see(".page", "This session is gone").text

    with ExitStack() as stack:
        await trio.to_thread.run_sync(steps)
