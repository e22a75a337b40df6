"""A scripted model that rolls dice: it works, rambles, errs and claims, and its provider fails in every known way."""

from contextlib import nullcontext

from attrs import evolve

from quintet.testing import call, finish, say, together
from quintet.util.tokens import count_message, count_text
from quintet_actors.events import ReplyRestarted, TextDelta
from quintet_actors.ports.model import Ending, Failure, Overflow
from quintet_actors.state.ledger import Tokens
from tests.simulation.world import FIRST_FILES, GOOD, PROTECTED

PLAN_CHECKS = [
    {"kind": "command", "target": "test"},
    {"kind": "file_exists", "target": "notes"},
    {"kind": "workspace_changed"},
]


class DiceModel:
    name = "dice"

    def __init__(self, process, window):
        self._process, self._dice, self._window = process, process.dice, window

    def connect(self):
        return nullcontext(self)

    async def complete(self, prompt, on_delta):
        dice, number = self._dice, self._process.prompted(prompt)
        size = count_text(prompt.system) + sum(map(count_message, prompt.messages)) + 100 * len(prompt.tools)
        await dice.delay(2)
        if size > self._window or dice.fault(0.2):
            return Overflow(message="Too long.", **dice.choice([{}, {"window": self._window, "size": size}]))
        if dice.fault(0.1):
            return Failure(message="The key is refused.")
        reply = self._spoilt(self._reply()) if prompt.tools else say("What was done so far.")
        await self._stream(reply.message.text, on_delta)
        # The output count is the call's number, by which the ledger is audited.
        usual = Tokens(input=size, output=number)
        return evolve(reply, tokens=dice.choice([None, evolve(usual, input=10**9)]) if dice.fault(2) else usual)

    async def _stream(self, text, on_delta):
        if self._dice.fault():
            await on_delta(TextDelta(text="A false start"))
            await on_delta(ReplyRestarted(reason="The stream broke.", attempt=1, delay=1))
        for word in text.split():
            await on_delta(TextDelta(text=word))
            await self._dice.delay()

    def _reply(self):
        roll = self._dice.random()
        if roll < 0.14:
            return finish(self._dice.choice(["Done."] * 9 + [""]), blocked=roll < 0.01)
        if roll < 0.2:
            return say(self._dice.choice(["Let me think.", "It is done.", ""]))
        calls = [self._call() for _ in range(self._dice.choice([1, 1, 1, 2, 3, 5]))]
        return together(say(self._dice.choice(["", "Next I will look."])), *calls)

    def _call(self):
        pick = self._dice.choice
        weights, calls = zip(
            (8, lambda: call("read", path=pick(["code", "notes"]), lines=pick([1, 5, 60, 200, 600]))),
            (4, lambda: call("write", path="code", text=pick([GOOD, GOOD, f"{GOOD} ", "worse"]))),
            (1, lambda: call("write", path="notes", text=str(self._dice.random()))),
            (0.5, lambda: call("write", path=PROTECTED, text=pick(["gutted", FIRST_FILES[PROTECTED]]))),
            (4, lambda: call("shell", command=pick(["test", "test", "build", "format", "serve"]))),
            (2, lambda: call("send", letter=self._dice.randrange(3))),
            (
                2,
                lambda: call("plan", goal="Mend it", steps=["Do"], verify=self._dice.sample(PLAN_CHECKS, pick([0, 1]))),
            ),
            (
                1,
                lambda: call(
                    "todo_write", todos=[{"id": "a", "content": "A", "status": pick(["pending", "completed"])}]
                ),
            ),
            (1, lambda: call("ask_user", question="Which?")),
            (0.6, lambda: call("spawn_agent", role=pick(["researcher", "reviewer", "coder"]), task="Help.")),
            (0.3, finish),
            strict=True,
        )
        return self._dice.choices(calls, weights)[0]()

    def _spoilt(self, reply):
        calls = tuple(self._spoilt_call(each) if self._dice.fault() else each for each in reply.message.calls)
        ending = self._dice.choice([Ending.CUT, Ending.FILTERED]) if self._dice.fault() else Ending.COMPLETE
        return evolve(reply, message=evolve(reply.message, calls=calls), ending=ending)

    def _spoilt_call(self, made):
        flaws = [{"name": "unknown"}, {"arguments": made.arguments[:-1]}, {"arguments": "[]"}, {"id": "same"}]
        return evolve(made, **self._dice.choice(flaws))
