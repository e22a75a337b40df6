"""Headless Chromium, driven as a person would use the console."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def until(self, condition, what=""):
        return WebDriverWait(self.driver, 30, 0.05, [StaleElementReferenceException]).until(lambda _: condition(), what)

    def see(self, selector, text=""):
        """The first visible match that holds this text, as soon as there is one."""
        matches = lambda: (each for each in self.all(selector) if each.is_displayed() and text in each.text)  # noqa: E731
        return self.until(lambda: next(matches(), None), f"no {selector} shows {text!r}")

    def click(self, label):
        self.see("button:enabled, a", label).click()

    def type(self, name, text):
        field = self.see(f"[name={name}]")
        field.clear()
        field.send_keys(text)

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
    for flag in [*FLAGS.split(), "window-size=1440,1000", *flags, *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    # With the driver's path given, Selenium downloads nothing and reports nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield Browser(driver)
