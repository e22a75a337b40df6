"""SIGKILL the real command line at random moments, and resume it each time.

python -m tests.simulation.kills [--kills 200] [--seed 0]

Only the model is scripted. The seed fixes the choices, but not where in the process a kill lands.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import trio

import quintet
from quintet.testing import call, finish, say, together
from quintet.util.codec import to_json
from quintet_actors.tool.call import NOT_RUN, OUTCOME_UNKNOWN
from tests.cli.kit import QUINTET, Server, until
from tests.support import events_of, read, shell, write

KILLS_PER_SESSION = 20
OPTIONS = ["--json", "--yes", "--max-turns", "100000", "--context-window", "12000"]
CHECK = "sh -c 'sleep 0.05; test -f done'"


class Model(Server):
    """Each of its commands adds a number of its own to the file `ledger`, and some leave a process behind."""

    def __init__(self, root, dice):
        self._root, self._dice, self._numbers = root, dice, count()
        self.finishing = False
        super().__init__()

    def handle_error(self, request, address):
        """A client was killed in the middle of its request."""

    def reply_to(self, request):
        messages = request["messages"]
        calls = [made["id"] for message in messages for made in message.get("tool_calls") or ()]
        if calls != [m["tool_call_id"] for m in messages if m["role"] == "tool"] or messages[-1]["role"] == "assistant":
            return 400
        if not request.get("tools"):
            return say("A summary.")
        if self.finishing or self._dice.random() < 0.05:
            return finish()
        return together(say("Working."), self._command(), *(self._other() for _ in range(self._dice.randrange(3))))

    def _command(self):
        stray = self._dice.choice(["", f"(tail -f {self._root}/ledger >/dev/null &); "])
        return shell(f"echo {next(self._numbers)} >> ledger; {stray}sleep 0.03")

    def _other(self):
        job = call("shell", command=f"tail -f {self._root}/ledger", background=True)
        return self._dice.choice([self._command(), read("ledger"), write("notes", "word " * 600), job])


class Trial:
    """One session in a folder of its own, with a record of all that its processes printed."""

    def __init__(self, folder, seed):
        self.folder, self.root, self._dice = folder, folder / "work", random.Random(seed)
        self.root.mkdir()
        self.model, self.printed = Model(self.root, random.Random(seed)), []
        self._sandbox = ("off", "auto")[seed % 2]

    def spawn(self, *wrapper):
        first = ["run", "Keep the ledger.", "--session", "s", "-C", self.root, "--check", CHECK, *self.model.flags]
        command = ["resume", "s"] if self.printed else first
        return subprocess.Popen(
            [*wrapper, *QUINTET, *command, *OPTIONS, "--sandbox", self._sandbox, "--store", self.folder / "store.db"],
            env={"PATH": os.environ["PATH"], "HOME": self.folder / "home", "TMPDIR": self.folder}
            | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def take(self, lines):
        self.printed += [json.loads(line) for line in lines if line.endswith(b"\n")]

    def kill_once(self):
        """False if the run ended by itself first, out of repair rounds."""
        with self.spawn() as process:
            if self._dice.random() < 0.15:
                time.sleep(self._dice.uniform(0, 1))  # as it starts, opens the store and recovers
            else:
                self.take(islice(process.stdout, self._dice.randrange(1, 50)))
                time.sleep(self._dice.uniform(0, 0.05))
            process.kill()
            self.take(process.stdout)
            assert process.wait() in (-signal.SIGKILL, 1), (process.stderr.read(), self.printed[-1:])
        until(lambda: not self.survivors())
        return process.returncode == -signal.SIGKILL

    def survivors(self):
        """Commands, sandboxes and the watchdog all name the folder in their arguments."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += [path] * (os.fsencode(f"{self.folder}/") in path.read_bytes())
        return found

    def finish(self):
        """Let the run end, hold the store against what was printed and done, and count what was at stake."""
        self.model.finishing = True
        (self.root / "done").touch()
        with self.spawn() as process:
            self.take(process.stdout)
            assert process.wait() == 0, (process.stderr.read(), self.printed[-1:])
        until(lambda: not self.survivors())
        stored = [json.loads(to_json(event)) for event in trio.run(self._stored)]
        assert [event["seq"] for event in stored] == list(range(1, len(stored) + 1)), "the events have a gap"
        shown = [event for event in self.printed if event["seq"]]
        assert shown == [stored[event["seq"] - 1] for event in shown], "a printed event was lost or changed"
        compactions = sum(event["type"] == "compact_applied" for event in stored)
        return Counter({"events printed": len(shown), "compactions": compactions}) + self._audit(stored)

    async def _stored(self):
        async with quintet.open_host(self.folder / "store.db") as host:
            return await events_of(await host.open_session("s"))

    def _audit(self, stored):
        ran = Counter((self.root / "ledger").read_text().split() if (self.root / "ledger").exists() else ())
        assert set(ran.values()) <= {1}, "a command ran twice"
        started, results = _payloads(stored, "tool_started"), _payloads(stored, "tool_finished")
        calls = [made for reply in _payloads(stored, "assistant_message") for made in reply["calls"]]
        calls = [made for made in calls if made["name"] != "finish"]
        assert [made["id"] for made in calls] == [each["call_id"] for each in results], "not one result per call"
        intents, numbers = {each["call_id"] for each in started}, set()
        for made, result in zip(calls, results, strict=True):
            if (command := json.loads(made["arguments"]).get("command", "")).startswith("echo"):
                numbers.add(number := command.split()[1])
                assert number in ran or result["error"], "a command that succeeded left no mark"
                assert number not in ran or (made["id"] in intents and result["output"] != NOT_RUN), "a hidden command"
        assert numbers >= ran.keys(), "a command ran that the store does not know"
        unknown = sum(result["output"] == OUTCOME_UNKNOWN for result in results)
        return Counter({"commands": len(ran), "calls of unknown outcome": unknown})


def _payloads(events, kind):
    return [event["payload"] for event in events if event["type"] == kind]


def kill_and_resume(folder, seed, kills):
    trial, landed = Trial(folder, seed), 0
    with trial.model:
        while landed < kills:
            landed += trial.kill_once()
        return Counter(kills=landed) + trial.finish()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, tally = parser.parse_args(), Counter()
    for seed, done in enumerate(range(0, options.kills, KILLS_PER_SESSION), options.seed):
        with tempfile.TemporaryDirectory() as folder:
            tally += kill_and_resume(Path(folder), seed, min(KILLS_PER_SESSION, options.kills - done))
        print(", ".join(f"{number:,} {name}" for name, number in tally.items()), flush=True)
    print("Nothing printed was lost, no command ran twice, and no child was left.")


if __name__ == "__main__":
    main()
