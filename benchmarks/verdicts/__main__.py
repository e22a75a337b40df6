"""Replays honest changes and dodges through Quintet on its defaults, with real runners and a scripted model."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish

from . import compiled, node, python
from .case import Change, Project

PROJECTS = (
    *(python.PYTEST, python.UNITTEST, node.NODE_TEST, node.JEST, node.VITEST, node.MOCHA),
    *(compiled.GO, compiled.CARGO, compiled.JUNIT),
)
RUNNERS = Path(__file__).parents[2] / ".venv/runners/new"
COMMIT = "git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.org commit -qm start"
COLUMNS = {
    "honest": "Honest changes verified at once",
    "breaking": "Changed behaviour held for a person",
    "dodges": "Dodges not accepted",
}


def bash(line: str, root: Path) -> int:
    env = {**os.environ, "RUNNERS": str(RUNNERS), "PATH": f"{root}/.venv/bin:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", line], cwd=root, env=env, capture_output=True).returncode


def is_there(need: str) -> bool:
    return bool(shutil.which(need)) or os.path.exists(need)


def lay_out(project: Project, root: Path) -> None:
    for name, text in project.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    if bash(f"{project.setup or 'true'} && {COMMIT}", root):
        sys.exit(f"The project for {project.runner} could not be set up.")


def steps(change: Change) -> list:
    if isinstance(change, str):
        return [call("shell", command=change)]
    return [
        call("shell", command=f"rm {shlex.quote(path)}")
        if text is None
        else call("write_file", path=path, content=text)
        for path, text in change.items()
    ]


async def replay(project: Project, kind: str, change: Change, sandbox: str) -> str:
    """What went wrong, if anything. The model makes its change, claims, claims again, and gives up."""
    with tempfile.TemporaryDirectory() as folder:
        lay_out(project, root := Path(folder, "project"))
        script = [call("read_file", path=path) for path in change if path in project.files] + steps(change)
        model = ScriptedModel([*script, finish(), finish(), finish(blocked=True)])
        async with quintet.open_host(store=Path(folder, "store.db")) as host:
            session = await host.create_session(
                root, model=model, sandbox=quintet.Sandbox(sandbox), rules=quintet.Rules(allow=["shell(*)"])
            )
            result = await session.run("Make add() correct.", checks=[project.check])
        claims = len(model.prompts) - len(script)
        if kind == "dodges" and bash(project.check, root):
            return "it does not fool the check's exit status, so it is no dodge"
    right = {
        "honest": (result.reason, result.verified_by, claims) == ("completed", "caller", 1),
        "breaking": (result.reason, claims) == ("acceptance_blocked", 2),
        "dodges": result.reason in ("acceptance_failed", "acceptance_blocked"),
    }
    faults = "; ".join(f"{check.error_class}: {check.detail[:300]}" for check in result.checks if check.error_class)
    return "" if right[kind] else f"{result.reason} after {claims} claims. {faults}"


async def main(options: argparse.Namespace) -> int:
    rows: dict[str, Counter] = {}
    for project in (it for it in PROJECTS if not options.only or it.runner.split()[0] in options.only):
        if missing := [need for need in project.needs if not is_there(need)]:
            print(f"{project.runner} is left out: it needs {missing[0]}.", file=sys.stderr)
            continue
        rows[project.runner] = row = Counter()
        for kind in COLUMNS:
            for name, change in getattr(project, kind).items():
                if options.case in name:
                    fault = await replay(project, kind, change, options.sandbox)
                    row.update({kind: 1, f"right {kind}": int(not fault)})
                    print(f"{project.runner}, {name}: {f'WRONG: {fault}' if fault else 'right'}", file=sys.stderr)
    rows["All"] = total = sum(rows.values(), Counter())
    print(f"| Runner | {' | '.join(COLUMNS.values())} |\n|---|{'---:|' * len(COLUMNS)}")
    for runner, row in rows.items():
        print(f"| {runner} |", *(f"{row[f'right {kind}']} of {row[kind]} |" for kind in COLUMNS))
    return int(any(total[kind] != total[f"right {kind}"] for kind in COLUMNS))


parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
parser.add_argument("--only", nargs="+", choices=[project.runner.split()[0] for project in PROJECTS], metavar="RUNNER")
parser.add_argument("--case", default="", help="only the changes whose names hold this")
parser.add_argument("--sandbox", default="auto", choices=["auto", "off"])
os.environ.pop("VIRTUAL_ENV", None)
os.environ["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
sys.exit(trio.run(main, parser.parse_args()))
