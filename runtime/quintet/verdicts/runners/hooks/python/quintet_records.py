"""What the Python hooks share: the settings, and the report that `records.py` reads."""

import json
import os
import time
import traceback
from contextlib import contextmanager
from json import dumps  # bound now, since tests may patch these
from os import write

FOLDER = globals()["FOLDER"]  # from quintet_finder.py
with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as file:
    SETTINGS = json.load(file)


class Report:
    """One runner's records, each written at once so that none is lost if the process dies."""

    current = None  # while it is open, any other runner in this process was started by a test

    def __init__(self, runner):
        name = f"{time.time():.6f}-{os.getpid()}-{id(self)}"
        self._fd = os.open(os.path.join(FOLDER, "reports", name), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        Report.current = self
        self.add(runner=runner)

    def add(self, **record):
        write(self._fd, dumps(record).encode() + b"\n")

    def close(self, *, complete):
        self.add(complete=complete)
        os.close(self._fd)
        Report.current = None


def is_wanted(path):
    return not SETTINGS["only"] or os.path.realpath(path) in SETTINGS["only"]


def raised_in(error):
    """The project's file in which an exception, or else the one that led to it, was raised."""
    for each in filter(None, (error, error and error.__context__)):
        files = [os.path.abspath(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(each.__traceback__)]
        own = [file for file in files if file.startswith(SETTINGS["root"]) and "site-packages" not in file]
        if any(map(os.path.isfile, own)):
            return list(filter(os.path.isfile, own))[-1]
    return ""


@contextmanager
def unhooked():
    """Give tests the user's own variables, so that a runner which one of them starts is not reported."""
    before = {name: os.environ[name] for name in SETTINGS["added"] if name in os.environ}
    for name, value in before.items():
        added = SETTINGS["added"][name]  # it ends with the variable's separator
        os.environ[name] = (value + added[-1]).replace(added, "")[:-1]
        if not os.environ[name]:
            del os.environ[name]
    try:
        yield
    finally:
        os.environ.update(before)
