"""What a person types or sets is used, and is never lost. Only the model is scripted."""

import pytest
from selenium.webdriver import Keys

import quintet
from quintet.testing import ScriptedModel, call, finish
from tests.server.kit import TOKEN
from tests.support import BUGGY, CHECK, fix, forever, plan, read, write

pytestmark = pytest.mark.slow
WRITES_ASK = quintet.Rules(ask=["write(**)"])


async def test_the_terms_carry_over_to_a_follow_up_and_stand_beside_the_composer(console, browser, workspace):
    def steps():
        browser.see("[name=plan]").click()
        browser.click("Limits")
        browser.type("max_turns", "7")
        browser.type("max_tokens", "900000")
        browser.type("protect", "check.py")
        browser.send()
        browser.see(".ask", "Approve this plan?")
        browser.click("Interrupt")
        browser.see(".note", "Not answered")
        browser.see(".result", "Interrupted")
        browser.driver.refresh()
        terms = "Approve the plan first · 7 turns · 900K tokens · protects check.py"
        browser.until(lambda: " · ".join(each.text for each in browser.all(".chips > *")) == terms)
        browser.send("Do it after all.")
        browser.see(".ask", "Approve this plan?")
        browser.see(".gauge", "2 / 7")
        browser.see(".gauge", "/ 900K")

    await console([plan(), fix(), plan()], steps)
    assert (workspace / "calc.py").read_text() == BUGGY


async def test_resume_uses_the_corrected_check_and_the_message_and_approve_its_note(console, browser):
    def steps():
        browser.see("[name=plan]").click()
        browser.type("checks", CHECK.replace("check.py", "chekc.py"))
        browser.send()
        browser.type("note", "Keep the name.")
        browser.click("Approve")
        browser.see(".result", "Rejected")
        browser.click("Terms")
        browser.type("checks", "")
        browser.click("Resume")
        browser.see(".field:has([name=checks]) .problem", "cannot drop this")
        browser.type("checks", CHECK)
        browser.type("prompt", "The check had a typo.")
        browser.click("Resume")
        assert "chekc" not in browser.see(".result", "Verified by your checks").text
        assert (browser.value("prompt"), browser.see(".transcript").text.count("It adds.")) == ("", 2)

    await console(model := ScriptedModel([plan(), fix(), *[finish("It adds.")] * 5]), steps)
    assert "Keep the name." in model.seen(1)
    assert "The check had a typo." in model.seen()


async def test_drafts_outlast_a_reload_a_switch_and_a_new_token(console, browser):
    def steps():
        browser.send("First.")
        browser.type("note", "A note.")
        browser.type("prompt", "A message.")
        browser.click("New run")
        browser.see(".page")
        assert browser.value("prompt") == ""
        browser.type("prompt", "A task.")
        browser.type("checks", "make test")
        browser.driver.refresh()
        assert (browser.value("prompt"), browser.value("checks")) == ("A task.", "make test")
        browser.run("sessionStorage.clear()")
        browser.driver.get(f"{browser.driver.current_url.partition('#')[0]}#token=wrong")
        browser.see("[role=alert]", "did not take that token")
        browser.type("token", TOKEN + Keys.ENTER)
        assert (browser.value("prompt"), browser.value("checks")) == ("A task.", "make test")
        browser.click("First.")
        assert (browser.value("note"), browser.value("prompt")) == ("A note.", "A message.")

    await console([fix()], steps, rules=WRITES_ASK, refused=[401])


async def test_the_composer_answers_a_question_and_the_focus_never_falls_to_the_page(console, browser, workspace):
    def steps():
        browser.type("checks", "a && b")
        browser.type("prompt", "Keep me.")
        browser.click("Start run")
        browser.see(".field:has([name=checks]) .problem", "without a shell")
        assert (browser.focused.get_attribute("name"), browser.value("prompt")) == ("checks", "Keep me.")
        browser.type("checks", Keys.CONTROL + Keys.ENTER)
        browser.see(".ask", "Which file?")
        browser.press("none of them")
        browser.click("Reply")
        browser.type("note", Keys.ENTER)
        browser.click("Allow")
        browser.see(".result")
        browser.press("now document it")
        assert browser.value("prompt") == "now document it"

    model = ScriptedModel([call("ask_user", question="Which file?"), write("new.txt"), finish()])
    await console(model, steps, rules=WRITES_ASK, refused=[400])
    assert "none of them" in model.seen(1)
    assert (workspace / "new.txt").exists()


async def test_a_stop_is_put_in_words_for_a_person_and_the_form_has_the_runs_limits(console, browser):
    def steps():
        browser.click("Limits")
        browser.type("max_turns", "999")
        browser.send()
        browser.see(".field:has([name=max_turns]) .problem", "at most 250")
        browser.type("max_turns", "2")
        browser.type("max_tool_calls", "40")
        browser.click("Start run")
        browser.see(".result", "Out of turns")
        browser.driver.refresh()
        browser.click("Resume")
        browser.see(".field:has([name=max_turns]) .problem", "used up")
        assert (browser.value("max_turns"), browser.value("max_tool_calls")) == ("2", "40")
        browser.type("max_turns", "20")
        browser.click("Resume")
        browser.see(".result", "Looping")
        shown = browser.see("main", "Once more stops the run").text
        assert ("finish" in shown, "--max" in shown) == (False, False)

    await console(forever(read("calc.py")), steps)
