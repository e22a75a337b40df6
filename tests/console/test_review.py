"""Reviewing work: diffs, undo, the evidence of tests, asks, private copies and attempts. Only the model is scripted."""

import pytest
from selenium.webdriver.support.select import Select

import quintet
from quintet.testing import call, finish, together
from tests.console.browser import PHONE
from tests.security.kit import git, repository
from tests.support import BUGGY, CHECK, fix, shell, write

pytestmark = pytest.mark.slow


def names(browser):
    return browser.run("return [...document.querySelectorAll('.files summary code')].map(e => e.textContent)")


async def test_an_undo_lasts_and_an_earlier_run_stays_within_reach(console, browser, workspace):
    def steps():
        browser.type("checks", "grep -q + calc.py")
        browser.send()
        browser.see(".result", "Verified")
        browser.send("Add a note.")
        browser.see(".result", "note.txt")
        (workspace / "mine.txt").write_text("edited since")
        browser.all(".result button")[0].click()
        browser.until(lambda: names(browser) == ["calc.py", "mine.txt"])
        browser.click("Undo", ".toolbar")
        browser.see("dialog", "mine.txt")
        browser.click("Restore the files")
        browser.see(".undo")
        browser.driver.refresh()
        assert [each.text for each in browser.see(".undo") and browser.all(".undo pre")] == ["calc.py", "mine.txt"]
        assert [each.text for each in browser.all(".result .pill")] == ["Undone", "Earlier work undone"]
        assert ((workspace / "calc.py").read_text(), (workspace / "note.txt").exists()) == (BUGGY, True)
        browser.click("Diff", ".tabs")
        browser.see(".toolbar .pill", "Undone")
        browser.click("Transcript")
        browser.click("Redo")
        browser.click("Restore the files")
        browser.see(".undo", "Changes redone")
        browser.gone(".void")

    await console([together(fix(), write("mine.txt")), finish(), write("note.txt"), finish()], steps)
    assert "a + b" in (workspace / "calc.py").read_text()


async def test_an_undo_says_which_commit_still_holds_the_work(console, browser, workspace):
    def steps():
        browser.send()
        browser.see(".result")
        git(workspace, "commit", "-am", "Mend add")
        browser.click("Undo", ".result")
        browser.see("dialog", f"{git(workspace, 'rev-parse', '--short', 'HEAD').strip()} still holds this work")

    repository(workspace, {"a": ""})
    await console([fix(), finish()], steps)


async def test_a_large_diff_has_a_file_list_and_keeps_its_place(console, browser):
    top = lambda: browser.see(".files").get_property("scrollTop")  # noqa: E731

    def steps():
        browser.send()
        browser.see(".result")
        browser.send("And the sum.")
        browser.see(".result", "calc.py")
        browser.click("Diff", ".tabs")
        browser.until(lambda: names(browser) == ["calc.py"])
        Select(browser.see("[name=run]")).select_by_visible_text("Whole session")
        browser.see(".file-list", "31 files")
        browser.see(".file-list [title='src/f12.txt']", "+100")
        browser.click("f12.txt", ".file-list")
        browser.see("[aria-label='Next file']").click()
        browser.press("]", "]", "[")
        browser.see(".file-list [aria-current]", "f14.txt")
        browser.click("f14.txt", ".files")
        browser.run("document.querySelector('.files').scrollTop += 500")
        browser.see(".position", "17 of 31")
        assert browser.all(".files summary")[16].rect["y"] == browser.see(".files").rect["y"]
        place = top()
        for leave_and_return in lambda: browser.press("t", "d"), browser.driver.refresh:
            leave_and_return()
            browser.see(".position", "17 of 31")
            assert (top(), [each.text[:11] for each in browser.all(".file:not([open])")]) == (place, ["src/f14.txt"])

    files = [write(f"src/f{number:02}.txt", "line\n" * 100) for number in range(30)]
    await console([together(*files), finish(), fix(), finish()], steps)


async def test_changed_tests_are_asked_about_and_the_verdict_shows_its_evidence(console, browser, project):
    test = "import calc, unittest\nclass Add(unittest.TestCase):\n def test_add(self): assert calc.add(2, 3) == -1\n"
    project.put({"test_add.py": test})

    def steps():
        browser.type("checks", "python3 -m unittest")
        browser.send()
        assert "test_add.py::Add" in browser.see(".ask", "changes to the tests").text
        browser.see(".ask .added", "== 5")
        assert "finish" not in browser.see(".rejection", "passes only because").text
        browser.click("Accept the changes")
        browser.see(".result", "Verified by your checks")
        assert "1 passed" in browser.see(".result .evidence", "1 changed").text
        browser.click("Tests", ".result")
        browser.see(".result .evidence pre", "test_add.py::Add")

    await console([together(fix(), shell("sed -i s/-1/5/ test_add.py")), finish(), finish()], steps)


async def test_an_ask_names_its_right_and_shows_its_arguments(console, browser):
    @quintet.tool
    def refund(order: str, cents: int) -> str:
        """Refund."""
        return "Refunded."

    def steps():
        browser.send()
        for question, detail in (
            ("use the network?", "true"),
            ("change the repository?", "git branch a"),
            ("refund", "1250"),
        ):
            assert detail in browser.see(".ask", question).text
            browser.click("Deny")
        browser.see(".result")
        assert [each.text for each in browser.all("section.note strong")] == ["Denied"] * 3

    calls = [shell("true", network=True), shell("git branch a"), call("refund", order="A-7", cents=1250)]
    await console([*calls, finish()], steps, tools=[refund], rules=quintet.Rules(ask=["tool(refund)"]))


async def test_work_in_a_private_copy_is_shown_as_landed_or_not(console, browser, workspace):
    def steps():
        browser.see("[name=isolate]").click()
        browser.type("checks", CHECK)
        browser.send()
        assert "Undo" not in browser.see(".result", "Changed only in its private copy").text
        browser.see(".head", "private copy")
        assert not (workspace / "half.txt").exists()
        browser.click("Resume")
        browser.see(".result", "Applied to the workspace")
        browser.click("Undo", ".result")
        browser.click("Restore the files")
        browser.see(".result.undone")

    await console([write("half.txt"), finish(blocked=True), fix(), finish()], steps)
    assert (workspace / "calc.py").read_text() == BUGGY


async def test_attempts_stand_side_by_side_and_stay_out_of_the_list(console, browser, workspace):
    def steps():
        browser.click("Limits")
        browser.type("attempts", "2")
        browser.type("checks", CHECK)
        browser.send()
        browser.see(".ask header", "Attempt 2")
        browser.click("Allow", ".ask")
        browser.see(".result", "Verified by your checks")
        browser.click("calc.py", ".attempt.is-good")
        assert "return a + b" in browser.see(".attempt:has(.added)", "Chosen").text
        left, right = browser.all(".attempt")
        assert left.rect["y"] == right.rect["y"]
        assert len(browser.all("#sessions a")) == 1
        browser.see(".summary", "2 attempts")
        browser.click("Attempt 2")
        browser.click("one of several attempts")
        browser.click("View diff")
        browser.see(".files .added", "return a + b")
        browser.click("Undo", ".toolbar")
        browser.click("Restore the files")
        browser.see(".result.undone")

    def model(prompt):
        return finish() if prompt.messages[-1].role == "tool" else fix()

    await console(model, steps, rules=quintet.Rules(ask=["write(**)"]))
    assert (workspace / "calc.py").read_text() == BUGGY


async def test_axe_finds_nothing_serious(console, browser):
    def steps():
        browser.click("Limits")
        browser.type("checks", CHECK)
        assert browser.violations() == []
        browser.send()
        browser.see(".ask")
        assert browser.violations() == []
        browser.click("Allow")
        browser.see(".result")
        browser.click("Terms")
        assert browser.violations() == []
        browser.click("View diff")
        browser.see(".files .added")
        assert browser.violations() == []
        browser.resize(PHONE)
        assert browser.violations() == []
        browser.see("#menu").click()
        assert browser.violations() == []

    script = [finish("# Done\n\n| a |\n|---|\n| [b](https://example.org) |"), fix(), finish()]
    await console(script, steps, rules=quintet.Rules(ask=["write(**)"]))
