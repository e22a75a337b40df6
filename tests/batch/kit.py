"""Scripted models for batches, and reading what a batch wrote."""

import json
import subprocess

from quintet import Assistant, Price
from quintet.testing import ScriptedModel, finish

DOLLAR_A_MILLION = Price(input=1, output=1, cache_read=1, cache_write=1)


def by_prompt(plays, **options):
    """A scripted model for many runs. `plays` maps a word of a task's prompt to its steps, after which it finishes."""

    def reply(prompt):
        steps = next(steps for word, steps in plays.items() if any(word in each.text for each in prompt.messages))
        turn = sum(isinstance(each, Assistant) for each in prompt.messages)
        return steps[turn] if turn < len(steps) else finish()

    return ScriptedModel(reply, **options)


def all_seen(model):
    return "\n".join(model.seen(turn) for turn in range(len(model.prompts)))


def write_tasks(path, *tasks):
    path.write_text("".join(f"{json.dumps(task)}\n" for task in tasks))
    return path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def sh(folder, line):
    env = "export GIT_{AUTHOR,COMMITTER}_NAME=t GIT_{AUTHOR,COMMITTER}_EMAIL=t@example.org; "
    return subprocess.run(
        ["bash", "-ec", env + line], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()
