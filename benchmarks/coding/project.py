"""The project that the agents work in, Django's package in a git checkout, and the shell lines that they run."""

import shutil
import subprocess
import sys
from pathlib import Path

from attrs import frozen

from ..trial import CACHE

HOME = CACHE / "coding"
ROUNDS = 30  # of a read, an edit and a search
MARK = "# reviewed"
_GIT = ("git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost", "-c", "gc.auto=0")


@frozen
class Line:
    command: str
    prints: str  # a word that its output must hold


def checkout(files: int = 0) -> Path:
    """A clean checkout, with small modules added until it has this many files. It is made once."""
    root = HOME / f"django-{files}"
    if not (root / ".git/index").exists():
        package = HOME / "package"
        uv = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", sys.executable]
        subprocess.run([*uv, "--no-deps", "--target", package, "django"], check=True)
        shutil.copytree(package / "django", root / "django", dirs_exist_ok=True)
        for number in range(files - sum(path.is_file() for path in (root / "django").rglob("*"))):
            (folder := root / f"more/{number // 1000}/{number // 20}").mkdir(parents=True, exist_ok=True)
            (folder / f"module_{number}.py").write_text(f"NUMBER = {number % 1000}\n")
        commit(root)
    subprocess.run([*_GIT, "reset", "-q", "--hard"], cwd=root, check=True)
    return root


def commit(root: Path) -> None:
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run([*_GIT, *words], cwd=root, check=True)


def edited(root: Path) -> list[Path]:
    modules = sorted((root / "django/db").rglob("*.py"))
    return [path for path in modules if "import" in path.read_text()[:400]][:ROUNDS]


def lines(root: Path) -> list[Line]:
    script = []
    for number, path in enumerate(path.relative_to(root) for path in edited(root)):
        script += [
            Line(f"sed -n 1,40p {path}", "import"),
            Line(f"sed -i '1i {MARK} {number}' {path}", ""),
            Line(f"grep -rn '{MARK} {number}$' {path.parent}", f"{path.name}:1:"),
        ]
    return script
