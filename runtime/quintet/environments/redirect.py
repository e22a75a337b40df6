"""Making a view that is not at the workspace's own path run its own code. It blocks."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")


def redirected(env: Mapping[str, str], original: Path, copy: Path) -> dict[str, str]:
    """The variables, with the copy in place of the workspace, and ahead of what an editable install names there."""
    inside = re.compile(rf"(?:^|(?<=:)){re.escape(str(original))}(?=[/:]|$)")
    moved = {name: inside.sub(lambda _: str(copy), env[name]) for name in _PATHS if name in env}
    if folders := [str(copy / folder.relative_to(original)) for folder in dict.fromkeys(_editable(env, original))]:
        moved["PYTHONPATH"] = os.pathsep.join(filter(None, [moved.get("PYTHONPATH"), *folders]))
    return {**env, **moved}


def _editable(env: Mapping[str, str], original: Path) -> Iterator[Path]:
    """The folders of the workspace from which a Python on PATH, or the project's own, imports."""
    named = re.compile(rf"""{re.escape(str(original))}(?:/[^'"\r\n]*)?(?=['"\r\n]|$)""")
    prefixes = {*(Path(folder).parent for folder in os.get_exec_path(env)), original / ".venv"}
    for site in (site for prefix in sorted(prefixes) for site in prefix.glob("lib/python*/site-packages")):
        for file in (*site.glob("*.pth"), *site.glob("__editable__*.py"), *site.glob("_editable_impl*.py")):
            with suppress(OSError):
                text = file.read_text(errors="replace") if file.is_file() else ""
                for path in map(Path, named.findall(text.partition("NAMESPACES")[0])):
                    if file.suffix == ".pth":
                        yield path
                    elif path != original:  # a finder names each package, not the folder that holds it
                        yield path.parent.parent if path.name == "__init__.py" else path.parent
