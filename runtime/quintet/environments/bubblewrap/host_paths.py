"""What the sandbox shows of the machine: the system and the tools, and nothing else of the user's. These block."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from quintet_actors.state.checks import Check

from ...files.repository import ask_git, repository_top
from ...util.variables import PATH_VARIABLES, find_program, passes_through
from .git.repository import git_folders, small_file

MAX_NEIGHBOURS = 200  # other workspaces that are hidden one by one in a checkout

# Sockets stay reachable through a read-only mount, so /run, /var and /tmp are left out.
_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /snap /nix/store /nix/var/nix/profiles /gnu/store
    /run/current-system /etc/resolv.conf /home/linuxbrew/.linuxbrew /var/lib/dpkg /var/lib/gems /var/cache/fontconfig
"""
_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/pki/tls/private"
_HOME_TOOLS = """
    .pyenv .virtualenvs .conda/envs miniconda3 miniforge3 anaconda3 micromamba .pixi .rye .local/bin .local/lib
    .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs
    .local/share/hatch .local/share/pdm .cache/pypoetry/virtualenvs
    .nvm .volta .fnm .bun .deno .npm-global .local/share/fnm .local/share/pnpm .cache/node/corepack
    .cache/ms-playwright .cache/Cypress .cache/puppeteer
    .rustup .cargo/bin go/bin
    .sdkman/candidates .nuget/packages .rbenv .rvm .gem/ruby .local/share/gem .ghcup .opam
    .asdf .tool-versions .local/share/mise .config/mise .nix-profile .agents/skills
"""
_HOME_SECRETS = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass .git-credentials .password-store .mozilla
    .bash_history .zsh_history .config/quintet .config/gh .config/gcloud .config/google-chrome .local/share/keyrings
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .cache/huggingface/token
"""


def tools(root: Path, env: Mapping[str, str], checks: Sequence[Check]) -> set[Path]:
    """The system, the toolchains in the user's home, and whatever the environment and the caller's checks name."""
    homes = _homes(env)
    environments = [env, *(check.env for check in checks)]
    named = {
        Path(path) for each in environments for name in PATH_VARIABLES for path in each.get(name, "").split(os.pathsep)
    }
    named -= {Path(env.get(name, "")) for name in ("CARGO_HOME", "GOMODCACHE")}  # caches, which get layers
    named |= {Path(env.get("CARGO_HOME", ""), "bin")}
    named |= {path for check in checks for path in named_by(check, root)}
    folders = {Path(folder) for each in environments for folder in each.get("PATH", "").split(os.pathsep)}
    named, folders = _outside(named, root), _outside(folders, root)
    programs = {*named, *(link for folder in folders for link in _links(folder))}
    folders |= {program.parent for program in programs if program.parent.name == "bin"}
    found = named | programs | folders | {prefix for folder in folders for prefix in _installation(folder)}
    found |= {home / name for home in homes for name in _HOME_TOOLS.split()}
    too_wide = {Path("/tmp"), Path("/var/tmp"), Path("/run"), *root.parents}
    too_wide |= {Path(env.get("CARGO_HOME", "")), *(home / "go" for home in homes)}
    too_wide |= {wide for home in homes for wide in (*home.parents, home, home / ".local", home / ".cargo")}
    return {*map(Path, _SYSTEM.split()), *(path for path in _outside(found, root) - too_wide if _is_data(path))}


def python_installation(root: Path) -> set[Path]:
    return _outside(set(_installation(Path(sys.executable).parent)), root) - {Path("/")}


def files_outside(paths: set[Path], root: Path) -> set[Path]:
    return {path for path in _outside(paths, root) if _is_data(path) and path not in root.parents}


def secrets(env: Mapping[str, str]) -> set[Path]:
    """What stays hidden even where a wider folder is shown."""
    cargo = [Path(env["CARGO_HOME"], name) for name in ("credentials", "credentials.toml") if "CARGO_HOME" in env]
    personal = [home / name for home in _homes(env) for name in _HOME_SECRETS.split()]
    return {*map(Path, _SYSTEM_SECRETS.split()), *cargo, *personal}


def projects(root: Path, env: Mapping[str, str], shown: set[Path], checkout: Path | None) -> set[Path]:
    """Source that the workspace needs: the repository around it, PYTHONPATH, and editable installs."""
    found = shown & set(map(Path, env.get("PYTHONPATH", "").split(os.pathsep)))
    found |= {checkout} if checkout else set()
    for prefix in shown:
        found |= _outside(set(_editable(prefix)), root)
    return {path.resolve() for path in found if not any(home.is_relative_to(path) for home in _homes(env))}


def checkout_around(root: Path, hidden: Sequence[Path]) -> Path | None:
    """The checkout that the workspace is a part of. One that ignores it, or is full of workspaces, merely holds it."""
    if (root / ".git").is_dir() or not (top := repository_top(root.parent)):
        return None
    if sum(str(path).startswith(f"{top}/") for path in hidden) > MAX_NEIGHBOURS:
        return None
    places = {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}
    return None if ask_git(find_program("git", root), places, top, "check-ignore", "--", str(root)) else top


def _editable(prefix: Path) -> Iterator[Path]:
    """The source of a Python installation's editable packages. Setuptools names that of a flat project in a finder."""
    for site in prefix.glob("lib/python*/site-packages"):
        for listing in site.glob("*.pth"):
            yield from map(Path, _text(listing).splitlines())
        for finder in site.glob("__editable__*_finder.py"):
            for module in re.findall(r"': '(/[^']+)'", _text(finder)):
                yield from (Path(module), Path(f"{module}.py"))


def venvs(root: Path) -> list[Path]:
    return [root / name for name in (".venv", "venv", "env", ".env")]


def linked(root: Path, top: Path | None) -> Iterator[Path]:
    """What the workspace points to. It is not trusted, so each target must prove to be what it is said to be."""
    for venv in venvs(root):
        if os.path.isfile(venv / "pyvenv.cfg"):
            if not passes_through(real := venv.resolve(), root):
                yield real
            yield from (python for python in _pythons(venv) if not passes_through(python, root))
    if top and (folders := git_folders(top)) and not folders[1].is_relative_to(top):
        own, common = folders
        if own != common:  # a worktree
            proven = (own / _text(own / "gitdir").strip()).resolve() == top / ".git"
        else:  # a submodule, or a git folder that is kept apart, but not that of another checkout
            proven = common.name != ".git" or os.listdir(common.parent) == [".git"]
        if proven and not passes_through(common, root):
            yield common


def _homes(env: Mapping[str, str]) -> set[Path]:
    by_account = os.path.expanduser("~" + env.get("USER", "root" if os.getuid() == 0 else ""))
    homes = {Path(home) for home in (env.get("HOME", ""), os.path.expanduser("~"), by_account) if os.path.isabs(home)}
    return homes | {home.resolve() for home in homes}


def named_by(check: Check, root: Path) -> set[Path]:
    """A check's arguments as paths, and the words inside them, as in `sh -c "/some/tool"` or `--config=/some/file`."""
    words = (word for argument in check.argv for word in (argument, *re.split(r"""[\s'";&|<>()=:,]+""", argument)))
    return {Path(os.path.normpath(root / check.cwd / word)) for word in words if word.strip("./")}


def _outside(paths: set[Path], root: Path) -> set[Path]:
    existing = (path for path in paths if path.is_absolute() and os.path.exists(path))
    return {Path(os.path.normpath(path)) for path in existing if not passes_through(path, root)}


def _is_data(path: Path) -> bool:
    return path.parts[1] not in ("dev", "proc") and (path.is_dir() or path.is_file())


def _links(folder: Path) -> list[Path]:
    """Where the links in a folder of PATH lead. The system's own lead to the system."""
    with suppress(OSError):
        if folder.resolve() not in (Path("/usr/bin"), Path("/usr/sbin")):
            return [Path(os.path.realpath(entry)) for entry in os.scandir(folder) if entry.is_symlink()]
    return []


def _installation(folder: Path) -> Iterator[Path]:
    """The whole of what a folder of programs belongs to."""
    prefix = folder.parent
    yield from [above for above in folder.parents if above.name == "node_modules"][-1:]
    is_project = os.path.exists(prefix / ".git") and not os.path.exists(prefix / "libexec")
    if not is_project and any(os.path.isdir(prefix / name) for name in ("lib", "libexec", "pkg")):
        yield prefix
    if os.path.isfile(prefix / "pyvenv.cfg"):
        yield prefix
        yield from _pythons(prefix)


def _pythons(venv: Path) -> Iterator[Path]:
    """The installation that a virtual environment was made from, under each name that its links use."""
    python = venv / "bin/python"
    with suppress(OSError):
        for target in (python.parent / os.readlink(python), Path(os.path.realpath(python))):
            prefix = Path(os.path.normpath(target)).parent.parent
            if len(prefix.parts) > 1 and any(prefix.glob("lib*/p*y*/os.py")):
                yield prefix


def _text(path: Path) -> str:
    return os.fsdecode(small_file(path))
