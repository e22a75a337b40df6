"""Where package managers keep their caches and their settings. It blocks."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from ...util.variables import passes_through
from .credentials import without_credentials
from .git.repository import small_file

_PATH = r"""(?:file://)?((?:~|\$\{?HOME\}?|\$\{user\.home\})?/[^\s"',<\]|]+)"""
_IS = r"""["']?\s*[=:>]\s*[\["']*"""
_NAMES_CACHE = re.compile(
    rf"\b(?:cache|cache[-_]?dir|store[-_]?dir|localRepository|GOMODCACHE|GOCACHE){_IS}{_PATH}", re.I
)
_NAMES_SOURCE = re.compile(
    rf"(?:(?:find[-_]links|constraint|directory|local-registry|cafile|cainfo|\bcert){_IS}|(?=file:///)){_PATH}", re.I
)
_TOOL_VARIABLE = re.compile(r"(PIP|UV|NPM_CONFIG|CARGO)_.*|GOPROXY", re.I)


@frozen
class ToolHomes:
    caches: dict[Path, bool]  # whether the tool still works if it cannot write there
    holders: set[Path]  # the folders around caches, in which tools make locks and logs
    settings: dict[Path, bytes]  # less their credentials
    sources: set[Path]  # the folders of packages, and the certificates, that the settings name
    variables: dict[str, str]


def tool_homes(root: Path, home: Path, env: Mapping[str, str]) -> ToolHomes:
    def at(names: str, default: Path) -> Path:
        """The place that the first of these variables names."""
        paths = (Path(env.get(name, "").split(os.pathsep)[0]) for name in names.split())
        return next((path for path in paths if path.is_absolute()), default)

    cache, config = at("XDG_CACHE_HOME", home / ".cache"), at("XDG_CONFIG_HOME", home / ".config")
    data, java = at("XDG_DATA_HOME", home / ".local/share"), _java_home(home, env)
    npm, cargo = at("npm_config_cache NPM_CONFIG_CACHE", home / ".npm"), at("CARGO_HOME", home / ".cargo")
    go, gradle = at("GOPATH", home / "go") / "pkg", at("GRADLE_USER_HOME", java / ".gradle")
    pnpm = at("npm_config_store_dir pnpm_config_store_dir", at("PNPM_HOME", data / "pnpm") / "store")
    files = [
        *(config / name for name in ("pip/pip.conf", "uv/uv.toml", "tox/config.ini", "virtualenv/virtualenv.ini")),
        *(config / name for name in ("pnpm/rc", "pnpm/config.yaml", "go/env", "uv/.python-version")),
        *(home / name for name in (".pip/pip.conf", ".npmrc", ".yarnrc", ".yarnrc.yml", ".mavenrc")),
        *(cargo / "config", cargo / "config.toml", java / ".m2/settings.xml", java / ".m2/toolchains.xml"),
        *(gradle / "gradle.properties", *gradle.glob("init.gradle*"), *gradle.glob("init.d/*")),
        *map(
            Path,
            (
                "/etc/pip.conf",
                "/etc/xdg/pip/pip.conf",
                "/etc/uv/uv.toml",
                "/etc/npmrc",
                "/etc/gitconfig",
                "/etc/maven/settings.xml",
            ),
        ),
        *(at(name, root) for name in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "TOX_USER_CONFIG_FILE", "GOENV")),
        at("npm_config_userconfig NPM_CONFIG_USERCONFIG", root),
    ]
    found = {path: held for path in files if (held := small_file(path)) and not passes_through(path, root)}
    settings = {path: without_credentials(held) for path, held in found.items()}
    text = re.sub(r"(?s)<!--.*?-->|(?m:^\s*[#;][^\n]*)", "", os.fsdecode(b"\n".join(settings.values())))
    text += "".join(f"\n{name}={value}" for name, value in env.items() if _TOOL_VARIABLE.fullmatch(name))
    tolerant = [cargo / "registry", cargo / "git", at("GOMODCACHE", go / "mod"), java / ".m2/repository"]
    writing = [
        *(at("UV_CACHE_DIR", cache / "uv"), at("PIP_CACHE_DIR", cache / "pip"), at("GOCACHE", cache / "go-build")),
        *(at("PRE_COMMIT_HOME", cache / "pre-commit"), cache / "virtualenv", cache / "pnpm", cache / "yarn"),
        *(npm / "_cacache", npm / "_npx", pnpm, go / "sumdb", java / ".m2/wrapper", home / ".yarn/berry"),
        *(gradle / name for name in ("caches", "wrapper", "jdks")),
        *(path for path in _named(_NAMES_CACHE, text, home) if path != npm),
    ]
    variables = {"UV_LINK_MODE": "copy"}  # a link cannot cross mounts, and uv would warn of it
    if not re.search(r"(?i)store[-_]?dir", text):  # else pnpm starts a store in the workspace, for the same reason
        variables["pnpm_config_store_dir"] = str(pnpm)
        if pnpm.exists() or (root / "pnpm-lock.yaml").exists():
            settings[config / "pnpm/rc"] = settings.get(config / "pnpm/rc", b"") + os.fsencode(f"\nstore-dir={pnpm}\n")
    wide = {Path("/tmp"), Path("/var/tmp"), Path("/run"), home, *home.parents, *root.parents, cache, config, data}

    def usable(path: Path) -> bool:
        return path not in wide and not passes_through(path, root)

    return ToolHomes(
        {path: path in tolerant for path in (*writing, *tolerant) if usable(path)},
        set(filter(usable, (npm, cargo, go, gradle, java / ".m2"))),
        {path: clean for path, clean in settings.items() if not path.is_relative_to("/etc") or clean != found[path]},
        {path for path in _named(_NAMES_SOURCE, text, home) if os.path.exists(path) and usable(path)},
        variables,
    )


def _named(pattern: re.Pattern[str], text: str, home: Path) -> Iterator[Path]:
    for name in pattern.findall(text):
        yield Path(os.path.normpath(name if name[0] == "/" else home / name.partition("/")[2]))


def _java_home(home: Path, env: Mapping[str, str]) -> Path:
    """Java goes by the account, whatever HOME says."""
    options = " ".join(env.get(name, "") for name in ("MAVEN_OPTS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS"))
    if given := re.search(r"-Duser\.home=(/\S+)", options):
        return Path(given[1])
    with suppress(KeyError):
        if os.path.isdir(by_account := pwd.getpwuid(os.getuid()).pw_dir):
            return Path(by_account)
    return home
