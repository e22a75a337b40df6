"""The `git` tool: status, diff, log, show and commit, within the workspace and without the files it may not read."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from quintet_actors.errors import ToolError
from quintet_actors.ports.commands import Git, Rights
from quintet_actors.ports.tool import Access, Effect, ToolContext
from quintet_actors.text import clip, well_formed

from ..permissions.bash import MAX_LINE
from ..permissions.guard import CommitAccess
from ..util.threads import in_thread
from .define import define
from .reading import visible_to

MAX_FILES = 200  # listed in one answer
MAX_PATCH = 30_000  # characters: about 8,000 tokens
COMMIT_SECONDS = 600  # a hook may run a test suite

_STATES = {"M": "modified", "T": "modified", "A": "added", "D": "deleted", "U": "conflict", "?": "untracked"}
_COMMIT_FIELDS = ("commit", "author", "date", "message")
_FORMAT = "--format=%h%x00%an%x00%aI%x00"  # all but the message
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


async def _preview(call: Any, context: ToolContext) -> str:
    if call.action != "commit":
        return ""
    repository = await _open(context)
    files = await repository.committable(call.paths or ())
    patch = await repository.patch("diff", [await repository.base()], files)
    return well_formed(f"{call.message}\n\n" + "".join(f"  {path}\n" for path in files) + patch.partition("\n")[2])


def _access(call: Any) -> Access:
    return CommitAccess("tool", "git") if call.action == "commit" else Access("tool", "git")


@define(lambda call: Effect.OUTSIDE if call.action == "commit" else Effect.READ, _access, preview=_preview)
async def git(
    context: ToolContext,
    action: Literal["status", "diff", "log", "show", "commit"],
    ref: str | None = None,
    paths: list[str] | None = None,
    message: str | None = None,
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None,
) -> str:
    """Read git, or commit `paths` with `message` (only if asked to). `diff` compares the files with `ref`
    (default HEAD), or takes a range A..B."""
    repository, paths = await _open(context), paths or []
    match action:
        case "status":
            return await repository.status(paths)
        case "diff":
            return await repository.patch("diff", [_commits(ref) if ref else await repository.base()], paths)
        case "log":
            return _json(await repository.log(ref, paths, min(limit or 20, MAX_FILES)))
        case "show":
            return await repository.show(ref, paths)
        case "commit":
            return await repository.commit(context, message or "", paths)


class GitActions:
    """The tool's actions on one repository."""

    def __init__(self, git: Git, root: str, readable: Callable[[str], bool]) -> None:
        self._git, self._root, self._readable = git, root, readable

    async def status(self, paths: Sequence[str]) -> str:
        changes = await self._changes(paths)
        files = [_status(codes, path) for codes, path in changes[:MAX_FILES]]
        branch = await self._text("symbolic-ref", "--short", "-q", "HEAD", may_fail=True)
        return _json({"branch": branch or None, **_listed(files, len(changes))})

    async def log(self, ref: str | None, paths: Sequence[str], limit: int) -> list[dict[str, str]]:
        if not ref and not await self._head():
            return []
        within = self._specs(paths) if paths or self._git.prefix else []
        fields = await self._git.fields("log", f"-{limit}", f"{_FORMAT}%s", _commits(ref or "HEAD"), "--", *within)
        return [dict(zip(_COMMIT_FIELDS, fields[at : at + 4], strict=False)) for at in range(0, len(fields), 4)]

    async def show(self, ref: str | None, paths: Sequence[str]) -> str:
        commit = await self._text("rev-parse", "--verify", _commits(ref or "HEAD"))
        fields = await self._git.fields("log", "-1", f"{_FORMAT}%B", commit, "--")
        about = dict(zip(_COMMIT_FIELDS, fields, strict=False))
        return await self.patch("show", ["--format=", "--diff-merges=first-parent", commit], paths, **about)

    async def patch(self, command: str, revisions: Sequence[str], paths: Sequence[str], /, **about: str) -> str:
        """A line of JSON with the changed files, then the patch of the first of those that may be read."""
        arguments = ["--relative", "--no-renames", *revisions]
        rows = await self._git.fields(command, "--numstat", *arguments, "--", *self._specs(paths))
        files = await in_thread(lambda: [self._counted(*row.split("\t", 2)) for row in rows])
        shown = [file["path"] for file in files[:MAX_FILES] if "withheld" not in file]
        # A path also matches what is below it, which matters where a folder became a file.
        below = tuple(f"{path}/" for path in shown)
        barred = [f":(exclude,literal){f['path']}" for f in files if "withheld" in f and f["path"].startswith(below)]
        patch = await self._text(command, *arguments, "--", *self._specs(shown), *barred) if shown else ""
        return f"{_json(about | _listed(files, len(files)))}\n{clip(patch, MAX_PATCH)}".rstrip("\n")

    async def commit(self, context: ToolContext, message: str, paths: Sequence[str]) -> str:
        """Commit these paths as they are on disk, with the user's hooks. Whatever else is staged stays staged."""
        if not message.strip():
            raise ToolError("A commit needs a message.")
        files, head = await self.committable(paths), await self._head()
        if context.environment.sandbox == "none" and await self._has_hooks(context):  # the model may have edited one
            await context.permit(Access("shell", "git commit"), Effect.FILES)
        new = [path for codes, path in await self._changes(paths) if codes == " ?"]
        ended = await context.environment.commands.run(
            _commit_line(message.strip(), files, sorted(set(new) & set(files))), COMMIT_SECONDS, rights=Rights(git=True)
        )
        said = clip(ended.output.strip(), MAX_PATCH)
        if (commit := await self._head()) == head:
            raise ToolError(f"Nothing was committed. Git, or one of the user's hooks, said:\n{said or 'nothing'}")
        return _json({"commit": commit, **_listed(files, len(files))} | ({"output": said} if said else {}))

    async def _has_hooks(self, context: ToolContext) -> bool:
        named = await self._git.fields("config", "--get-all", "core.hooksPath")  # the last one switches them off here
        folder = f"{await self._text('rev-parse', '--path-format=absolute', '--git-common-dir')}/hooks"
        _, hooks = await in_thread(partial((await context.environment.files.reader()).entries, folder))
        return len(named) > 1 or any(not name.endswith(".sample") for name in hooks)

    async def committable(self, paths: Sequence[str]) -> list[str]:
        if not paths:
            raise ToolError('A commit needs `paths`. ["."] takes every change, the user\'s own too.')
        for name in _UNFINISHED:
            if await self._text("rev-parse", "-q", "--verify", name, may_fail=True):
                raise ToolError(f"The repository has a {name}: finish or abort that with git in the shell.")
        changes = await self._changes(paths)
        files = await in_thread(
            lambda: sorted({path for _, path in changes if self._readable(path) and path[-1] != "/"})
        )
        if not files:
            raise ToolError("Nothing to commit in these paths. Ignored files and secrets files are left out.")
        attributes = await self._git.fields("check-attr", "--stdin", "filter", stdin=_names(files))
        for path, value in zip(attributes[::3], attributes[2::3], strict=True):
            if value not in ("unspecified", "unset", "lfs"):  # a file meant to be encrypted would not be
                raise ToolError(
                    f"{path} needs the filter {value}, which the sandbox may lack. The user must commit it."
                )
        return files

    async def base(self) -> str:
        """HEAD, or the empty tree before the first commit."""
        return await self._head() or await self._text("hash-object", "-t", "tree", os.devnull)

    async def _changes(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        rows = await self._git.fields("status", "--porcelain", "--no-renames", "-uall", "--", *self._specs(paths))
        prefix = self._git.prefix
        return await in_thread(lambda: [(row[:2].replace("??", " ?"), row[3:].removeprefix(prefix)) for row in rows])

    async def _head(self) -> str:
        return await self._text("rev-parse", "-q", "--verify", "HEAD", may_fail=True)

    async def _text(self, command: str, *arguments: str, may_fail: bool = False) -> str:
        output = await self._git.run(command, *arguments, may_fail=may_fail)
        return output.decode(errors="replace").strip("\n")

    def _counted(self, added: str, removed: str, path: str) -> dict[str, Any]:
        if not self._readable(path):
            return {"path": path, "withheld": True}
        return {"path": path} | ({"binary": True} if added == "-" else {"added": int(added), "removed": int(removed)})

    def _specs(self, paths: Sequence[str]) -> list[str]:
        names = [os.path.relpath(os.path.join(self._root, path), self._root) for path in paths or ["."]]
        if outside := [name for name in names if name.split("/")[0] == ".."]:
            raise ToolError(f"{outside[0]} is outside the workspace.")
        return [f":(literal){name}" for name in names]


async def _open(context: ToolContext) -> GitActions:
    if not (found := await context.environment.commands.git(contents=True)):
        raise ToolError("The workspace is not in a git repository, or is an isolated copy. Try git in the shell.")
    return GitActions(found, context.environment.root, await visible_to(context))


def _commits(ref: str) -> str:
    """A commit or a range, in a form that cannot be an option, or name a file's content."""
    parts = re.split(r"(\.\.\.?)", ref.strip())
    if len(parts) > 3 or ":" in ref or any(part.startswith("-") for part in parts):
        raise ToolError(f"`ref` is a commit or a range A..B, not {ref!r}. Name files in `paths`.")
    return "".join(part if part.startswith("..") else f"{part or 'HEAD'}^{{commit}}" for part in parts)


def _commit_line(message: str, files: Sequence[str], new: Sequence[str]) -> str:
    def git_on(paths: Sequence[str], *words: str) -> str:
        specs = shlex.join(f":(literal){path}" for path in paths)
        return f"git {shlex.join(words)} -- {specs}"

    line = git_on(files, "commit", "--quiet", "--no-gpg-sign", "--only", "-m", message)
    line += f" && {git_on(files, 'reset', '-q')}"  # the index would lack what a hook has formatted
    if new:  # git commits only the paths that it knows
        line = f"{git_on(new, 'add', '-N')} && {line} || {git_on(new, 'reset', '-q')}"
    if "\0" in line or len(os.fsencode(line)) > MAX_LINE:
        raise ToolError("That is too many files for this tool, or the message holds a NUL. Use git in the shell.")
    return line


def _names(paths: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def _status(codes: str, path: str) -> dict[str, str]:
    sides = zip(("staged", "unstaged"), codes, strict=True)
    return {"path": path} | {side: _STATES[code] for side, code in sides if code != " "}


def _listed(files: Sequence[object], total: int) -> dict[str, Any]:
    return {"files": files[:MAX_FILES]} | ({"more_files": total - MAX_FILES} if total > MAX_FILES else {})


def _json(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))
