"""Headless Chromium, driven as a person would use the console."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
DESKTOP, PHONE, TURNED = (1440, 900), (390, 750), (844, 340)
_HOLDING = """
const [selector, text] = arguments;
const isShown = (each) => each.checkVisibility({visibilityProperty: true, opacityProperty: true});
const found = [...document.querySelectorAll(selector)].filter((each) => isShown(each) && each.innerText.includes(text));
"""
_SEE = _HOLDING + "return found[0]"
_FIND = _HOLDING + "return found.findLast((each) => each.innerText.trim() == text) ?? found[0]"
AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def until(self, condition, what=""):
        return WebDriverWait(self.driver, 30, 0.1, [StaleElementReferenceException]).until(lambda _: condition(), what)

    def see(self, selector, text=""):
        """The first visible match that holds this text, as soon as there is one."""
        return self.until(lambda: self.run(_SEE, selector, text), f"no {selector} shows {text!r}")

    def gone(self, selector):
        self.until(lambda: not self.run(_SEE, selector, ""), f"{selector} stays")

    def click(self, label, within=""):
        def clicked():
            found = self.run(_FIND, f"{within} :is(button:enabled, a, summary, [role=option])", label)
            return found and not found.click()

        self.until(clicked, f"nothing to click shows {label!r}")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def value(self, name):
        return self.see(f"[name={name}]").get_property("value")

    @property
    def focused(self):
        return self.driver.switch_to.active_element

    @property
    def session_id(self):
        self.see(".session")
        return self.driver.current_url.split("#session=")[1]

    def send(self, text="Make add() correct."):
        self.type("prompt", text + Keys.CONTROL + Keys.ENTER)

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def violations(self):
        """What axe-core finds serious or critical, in both themes."""
        if not AXE.exists():
            pytest.skip("needs axe-core in node_modules")
        if not self.run("return 'axe' in window"):
            self.run(AXE.read_text())
        found = []
        for theme in "light", "dark":
            self.run("document.documentElement.style.colorScheme = arguments[0]", theme)
            report = self.run("return axe.run({preload: false, resultTypes: ['violations']})")
            serious = [each for each in report["violations"] if each["impact"] in ("serious", "critical")]
            found += [(theme, each["id"], node["html"]) for each in serious for node in each["nodes"]]
        return found

    def type(self, name, text):
        self.see(f"[name={name}]").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, text)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def complaints(self):
        """Script errors, failed loads and breaches of the content policy since the last look."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]


@contextmanager
def open_browser(*flags):
    chromium, chromedriver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("Chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [
        *FLAGS.split(),
        "force-prefers-reduced-motion",
        *flags,
        *(["no-sandbox"] if os.geteuid() == 0 else []),
    ]:
        options.add_argument(f"--{flag}")
    # With the driver's path given, Selenium downloads nothing and reports nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield Browser(driver)
