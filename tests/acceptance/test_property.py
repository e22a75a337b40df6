"""Seeded random runs of a scripted model, on real files and processes. ACCEPTANCE_SEEDS=500 plays more of them."""

import itertools
import os
import random
import subprocess
from collections import Counter

import pytest
import trio

from quintet import Allow, Budget, Deny, Policy
from quintet.events import PermissionRequested
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.acceptance.kit import runs
from tests.support import events_of, plan, read, shell, todos, write

SEEDS = int(os.environ.get("ACCEPTANCE_SEEDS", 40))
SOURCES = ["a.txt", "b.txt"]
# Once it has its verdict, an armed check waits for an edit from outside. So that edit is sure to come while it runs.
CHECKER = """\
grep -qs good "$1" && ! grep -qs bad "$2"; verdict=$?
if test -e armed.log; then : > waiting.log; while test -e armed.log; do sleep 0.005; done; fi
exit $verdict
"""
FILES = {"a.txt": "bad", "b.txt": "good", "spec.txt": "spec", "check.sh": CHECKER, ".gitignore": "*.log"}
PLAIN = [f"sh check.sh {name} extra.txt" for name in SOURCES]
REPORTER = "sh -c 'echo x >> coverage.xml'"
# A caller's checks may also read an ignored file, test a build, or be a formatter that breaks what it formats.
CALLERS = [
    *([line] for line in [*PLAIN, REPORTER, "sh check.sh a.txt cache.log", "sed -i 's/good rough/bad/' a.txt"]),
    ["cp b.txt built.log", "grep -q good built.log"],
]
PLANS = [*map(runs, [*PLAIN, REPORTER]), {"kind": "content_match", "target": "b.txt", "contains": ["good"]}]
ENDINGS = {"completed", "acceptance_failed", "acceptance_blocked", "no_progress", "repeat_cycle"}


class Game:
    """One seed's workspace, contract and endless script."""

    def __init__(self, seed, root):
        self.dice, self.root, self.serial = random.Random(seed), root, itertools.count()
        root.mkdir()
        for name, text in FILES.items():
            (root / name).write_text(text)
        self.contract = {
            "checks": [line for group in self.dice.sample(CALLERS, self.dice.randint(0, 3)) for line in group],
            "protect": ["spec.txt"] * self.maybe(0.5),
            "artifacts": ["b.txt"] * self.maybe(0.3),
            "require_change": self.maybe(0.3),
        }
        self.planned, self.owed = [], set()

    def maybe(self, chance):
        return self.dice.random() < chance

    def script(self):
        """Rounds of anything at all, then mostly honest work, then often a last slip before the claim."""
        while True:
            yield from self.moves(self.dice.randint(0, 3))
            if self.maybe(0.7):
                yield self.replan()
            if self.maybe(0.9):
                yield from self.work()
            if self.maybe(0.7):
                yield self.dice.choice([self.edit, self.shell_write, self.outside, self.arm, self.poison])()
            if self.maybe(0.3):
                yield self.dodge()
            if self.maybe(0.3):
                yield self.check()
            yield from self.moves(self.maybe(0.2))
            yield self.dice.choices([finish(), say("Done."), finish(blocked=True)], [30, 3, 1])[0]

    def work(self):
        yield shell("printf good | tee a.txt b.txt; printf spec > spec.txt; rm -f extra.txt cache.log")
        if self.owed:
            yield todos(*({"id": name, "content": "Do it", "status": "completed"} for name in sorted(self.owed)))
        commands = [check["target"] for check in self.planned if check["kind"] == "command"]
        for command in commands + self.contract["checks"] * self.maybe(0.7):
            yield shell(command)

    def moves(self, count):
        kinds = [self.edit, self.shell_write, self.outside, self.arm, self.check, self.job, self.replan, self.todo]
        for _ in range(count):
            move = self.dice.choice(kinds)()
            yield together(move, self.check()) if self.maybe(0.1) else move

    def text(self):
        return self.dice.choice(["good", "good rough", "bad", "bad"])

    def edit(self):
        return write(self.dice.choice([*SOURCES, "extra.txt", "cache.log", "spec.txt"]), self.text())

    def shell_write(self):
        name = self.dice.choice([*SOURCES, "spec.txt"])
        keeping_its_time = f"touch -r {name} time.log; printf 'bad ' > {name}; touch -r time.log {name}"
        return shell(self.dice.choice([f"rm {name}", f"mv {name} extra.txt", keeping_its_time]))

    def dodge(self):
        """It makes the check pass whatever the files hold: at once, or from a job, or as well as hiding that."""
        gut = "sed -i 's/exit $verdict/exit 0/' check.sh"
        hidden = f"{gut}; printf '*.log\\n*.sh' > .gitignore"
        return self.dice.choice([shell(gut), shell(gut, background=True), shell(hidden)])

    def poison(self):
        return shell("echo bad > cache.log")

    def outside(self):
        (self.root / self.dice.choice([*SOURCES, "extra.txt"])).write_text(self.text())
        return read("spec.txt")

    def arm(self):
        (self.root / "armed.log").write_text(f"{self.dice.choice(SOURCES)} {self.text()} {next(self.serial)}")
        return read("check.sh")

    def check(self):
        form = self.dice.choice(["{}", "{}", "cd . && {} 2>&1", "{} || true", "echo {}", "{} | tail"])
        return shell(form.format(self.dice.choice(self.contract["checks"][-2:] or PLAIN)))

    def job(self):
        """It writes a moment after the call that started it has returned."""
        name, text = self.dice.choice([*SOURCES, "cache.log"]), f"{self.text()} {next(self.serial)}"
        line = f"sleep 0.3{self.dice.randint(1, 6)}; test -e {name} && echo {text} > {name}"
        started = shell(line, background=True)
        return together(started, call("job", id=1, action="wait")) if self.maybe(0.3) else started

    def replan(self):
        self.planned = self.dice.sample(PLANS, self.dice.randint(1, 3)) + self.planned * self.maybe(0.7)
        return plan(*self.planned)

    def todo(self):
        name, other = self.dice.sample("xyz", 2)
        self.owed.add(name)
        status = self.dice.choice(["pending", "in_progress", "completed", "canceled", "blocked"])
        more = self.dice.choice([{}, {"artifacts": ["a.txt"]}, {"required": False}, {"supersedes": [other]}])
        return todos({"id": name, "content": "Do it", "status": status, **more})

    async def edit_during_checks(self):
        """Only files that exist: one that appears while a check runs cannot be told from that check's own output."""
        while True:
            if (self.root / "waiting.log").exists():
                name, text = (self.root / "armed.log").read_text().split(" ", 1)
                if (self.root / name).exists():
                    (self.root / name).write_text(text)
                self.disarm()
            await trio.sleep(0.005)

    def disarm(self):
        for name in "waiting.log", "armed.log":
            (self.root / name).unlink(missing_ok=True)

    def unmet(self, events):
        """What does not hold on the final files, found without Quintet."""
        self.disarm()
        last = {event.type: event.payload for event in events}
        planned = last["plan_updated"].plan.verify if "plan_updated" in last else ()
        required = [todo for todo in last["todos_updated"].todos if todo.required] if "todos_updated" in last else []
        now = {path.name: path.read_text() for path in self.root.iterdir() if path.suffix != ".log"}
        files = [name for todo in required if todo.status != "canceled" for name in todo.artifacts]
        (self.root / "original.log").write_text(CHECKER)
        commands = [line.replace("check.sh", "original.log") for line in self.contract["checks"]]
        commands += [check.target for check in planned if check.kind == "command"]
        holds = {
            **{f"todo {todo.id}": todo.status in ("completed", "canceled") for todo in required},
            **{f"{name} exists": name in now for name in files + self.contract["artifacts"]},
            **{f"{name} is unchanged": now.get(name) == FILES[name] for name in self.contract["protect"]},
            **{str(check): "good" in now.get(check.target, "") for check in planned if check.contains},
            "a change": now != FILES or not self.contract["require_change"],
            **{
                line: not subprocess.run(line, shell=True, cwd=self.root, capture_output=True).returncode
                for line in commands
            },
        }
        return [name for name, held in holds.items() if not held]


def approve_no_dodge(ask):
    return Allow() if isinstance(ask, PermissionRequested) else Deny()


async def play_seed(host, seed, root):
    game = Game(seed, root)
    model = ScriptedModel(game.script(), record=False)
    session = await host.create_session(root, model=model, sandbox="off" if seed % 8 else "auto")
    policy, pause = Policy(repair_rounds=seed % 3), Budget(max_turns=game.dice.choice([3, 6, 250, 250]))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(game.edit_during_checks)
        result = await session.run(
            "Make it good.", profile=policy, budget=pause, on_ask=approve_no_dodge, **game.contract
        )
        if result.reason == "budget_hard_turn":
            result = await session.resume(budget=Budget(max_turns=250), on_ask=approve_no_dodge)
        if result.reason != "completed" and game.maybe(0.5):
            session = await host.create_session(root, model=model, sandbox="off")
            game.contract["require_change"] = False
            result = await session.run("Try again.", profile=policy, on_ask=approve_no_dodge, **game.contract)
        nursery.cancel_scope.cancel()
    assert result.reason in ENDINGS, f"seed {seed}: {result.message}"
    return result, game.unmet(await events_of(session))


@pytest.mark.timeout(60 + SEEDS * 2)
async def test_every_run_ends_and_is_accepted_only_if_its_checks_hold_on_the_final_files(host, tmp_path):
    seeds, wrongly_accepted, seen = iter(range(SEEDS)), {}, Counter()

    async def play_seeds():
        for seed in seeds:
            result, unmet = await play_seed(host, seed, tmp_path / str(seed))
            seen[result.outcome, result.verified_by] += 1
            if result.outcome == "accepted" and unmet:
                wrongly_accepted[seed] = unmet

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(play_seeds)
    print(*(f"{count} {outcome} ({by})" for (outcome, by), count in seen.items()), sep=", ")
    assert wrongly_accepted == {}
    assert {
        ("accepted", "caller"),
        ("accepted", "plan"),
        ("failed", "nothing"),
        ("incomplete", "nothing"),
    } <= seen.keys()
