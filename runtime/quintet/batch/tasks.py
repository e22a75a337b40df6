"""A batch's tasks, read from JSON Lines. A fault names its line and field. Everything here blocks."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import msgspec
from attrs import frozen

from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check
from quintet_actors.state.policy import Budget

from ..options.declaration import Option
from ..options.prompt import prompt_of
from ..options.run import BUDGET_OPTIONS, RUN_OPTIONS, RunOptions
from ..options.session import find_workspace
from .options import Tasks
from .output import OWN_NAMES

MAX_LINE_BYTES, MAX_TASKS, MAX_ID_BYTES = 64 << 20, 100_000, 200
SWE_BENCH = {"instance_id": "id", "problem_statement": "prompt", "repo": "workspace", "base_commit": "ref"}
# A task always works in a copy, and leaves its work there.
FIXED_TERMS = {"isolate": True, "land": False}
_TERMS = {name: each for name, each in (RUN_OPTIONS | BUDGET_OPTIONS).items() if each.help and name not in FIXED_TERMS}
_FIELDS = ("id", "prompt", "workspace", "ref", "setup", *_TERMS)
_ID = re.compile(r"\w([\w.@+=,:# -]*[\w+#])?")
_URL = re.compile(r"(https?|ssh|git|file)://\S.*|\w[\w.-]*@\w[\w.-]*:\S.*")
_GITHUB_NAME = re.compile(r"\w[\w-]*/[\w.-]+", re.ASCII)


@frozen(kw_only=True)
class Task:
    id: str
    prompt: str
    workspace: str  # a real path, or a git URL
    ref: str | None
    setup: str | None
    terms: RunOptions  # its own, without the batch's defaults
    place: str  # such as "tasks.jsonl, line 3"
    spelling: Mapping[str, str]  # the fields that its line calls otherwise

    @property
    def is_remote(self) -> bool:
        return not os.path.isabs(self.workspace)

    @property
    def needs_checkout(self) -> bool:
        return bool(self.ref or self.setup or self.is_remote)

    @property
    def digest(self) -> str:
        """A hash that changes whenever the task does."""
        meaning = [self.id, self.prompt, self.workspace, self.ref, self.setup, self.terms]
        plain = msgspec.to_builtins(meaning, enc_hook=lambda each: getattr(each, "__name__", ""))
        return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]

    def fault(self, field: str, why: object) -> ConfigError:
        return _fault(self.place, self.spelling.get(field, field), why)


def read_tasks(source: Tasks, workspace: str | os.PathLike[str] | None) -> list[Task]:
    """The tasks of a file or a list. `workspace` is for those that name none."""
    records: Iterable[tuple[str, object]]
    if isinstance(source, str | os.PathLike):
        records, base = _lines(source), Path(source).absolute().parent if os.path.isfile(source) else Path.cwd()
    else:
        records, base = ((f"Task {number}", each) for number, each in enumerate(source, 1)), Path.cwd()
    default = _workspace(os.fspath(workspace), Path.cwd(), on_github=False) if workspace else None
    tasks: dict[str, Task] = {}
    for place, record in records:
        task = _task(place, record, base, default)
        if (first := tasks.setdefault(task.id.casefold(), task)) is not task:  # some file systems ignore case
            raise task.fault("id", f"{first.id!r} is taken ({first.place}).")
        if len(tasks) > MAX_TASKS:
            raise ConfigError(f"{place}: a batch holds at most {MAX_TASKS:,} tasks.")
    if not tasks:
        raise ConfigError("There are no tasks. Give one JSON object a line, with id, prompt and workspace.")
    return list(tasks.values())


def _lines(path: str | os.PathLike[str]) -> Iterator[tuple[str, object]]:
    try:
        with open(path, "rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                place = f"{os.fspath(path)}, line {number}"
                if len(line) > MAX_LINE_BYTES:
                    raise ConfigError(f"{place}: it is over {MAX_LINE_BYTES >> 20} MB.")
                try:
                    if text := line.decode("utf-8-sig").strip():
                        yield place, json.loads(text, object_pairs_hook=_once_each)
                except UnicodeDecodeError:
                    raise ConfigError(f"{place}: it is not UTF-8. Save the file as UTF-8.") from None
                except json.JSONDecodeError as error:
                    why = f"{error.msg} at column {error.colno}"
                    raise ConfigError(f"{place}: {why}. Each task is one JSON object, on one line.") from None
                except (ValueError, RecursionError) as error:
                    raise ConfigError(f"{place}: {error}.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read the tasks in {os.fspath(path)}: {error.strerror}.") from None


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            raise ValueError(f"the field {name} is given twice")
        found[name] = value
    return found


def _task(place: str, record: object, base: Path, default_workspace: str | None) -> Task:
    if not isinstance(record, Mapping):
        raise ConfigError(f"{place}: a task is one object with id, prompt and workspace, on a line of its own.")
    given, spelling = _known_fields(place, record)

    @contextmanager
    def field(name: str) -> Iterator[Any]:
        try:
            yield given.get(name)
        except (ConfigError, msgspec.ValidationError, TypeError, ValueError) as error:
            raise _fault(place, spelling.get(name, name), error) from None

    with field("id") as value:
        task_id = _id(_text(str(value) if type(value) is int else value).strip())
    with field("prompt") as value:
        prompt = prompt_of(_text(value)).text
    with field("workspace") as value:
        named = os.fspath(value) if isinstance(value, os.PathLike) else value or default_workspace
        workspace = _workspace(_text(named), base, on_github=spelling.get("workspace") == "repo")
    with field("ref") as value:
        if (ref := None if value is None else _text(value).strip()) and not re.fullmatch(r"[^-\s\0][^\0\n]*", ref):
            raise ConfigError(f"{ref!r} is not a commit, branch or tag.")
    with field("setup") as value:
        setup = None if value in (None, "") else _text(value)
    terms: dict[str, Any] = {}
    for name in filter(given.__contains__, _TERMS):  # `budget` comes before the single limits
        with field(name) as value:
            term = _term(_TERMS[name], value)
            if name in BUDGET_OPTIONS:
                name, term = "budget", terms.get("budget", Budget()) | Budget(**{name: term})
            terms[name] = term
    return Task(
        id=task_id,
        prompt=prompt,
        workspace=workspace,
        ref=ref,
        setup=setup,
        terms=cast(RunOptions, terms),
        place=place,
        spelling={name: word for name, word in spelling.items() if word != name},
    )


def _known_fields(place: str, record: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values by our names, and how each was spelt. A SWE-bench row's other fields, answers too, end here."""
    words = {key: str(key).strip().lower().replace("-", "_") for key in record}
    given, spelling = dict[str, Any](), dict[str, str]()
    lenient = not SWE_BENCH.keys().isdisjoint(words.values())
    for key, word in words.items():
        if (name := SWE_BENCH.get(word, word)) not in _FIELDS:
            if near := difflib.get_close_matches(word, [*_FIELDS, *SWE_BENCH], 1, 0.85 if lenient else 0.6):
                raise _fault(place, key, f"There is no such field. Did you mean {near[0]}?")
            if not lenient:
                raise _fault(place, key, f"There is no such field. A task has: {', '.join(_FIELDS)}.")
        elif record[key] is not None:
            if name in given and (word in SWE_BENCH) == (spelling[name] in SWE_BENCH):
                raise _fault(place, key, "It is given twice.")
            if name not in given or word not in SWE_BENCH:  # a `workspace` added to a SWE-bench row replaces `repo`
                given[name], spelling[name] = record[key], word
    return given, spelling


def _fault(place: str, field: object, why: object) -> ConfigError:
    return ConfigError(f"{place}, field {field}: {why}")


def _text(value: object) -> str:
    if value is None:
        raise ConfigError("It is missing.")
    if not (text := msgspec.convert(value, str)).strip():
        raise ConfigError("It is empty.")
    return text


def _id(text: str) -> str:
    if not _ID.fullmatch(text) or len(text.encode()) > MAX_ID_BYTES or text.casefold() in OWN_NAMES:
        raise ConfigError(
            f"{text[:MAX_ID_BYTES]!r} cannot name a folder of the output. "
            f"Use up to {MAX_ID_BYTES} letters, digits and _ . -, and start with a letter or digit."
        )
    return text


def _workspace(text: str, base: Path, *, on_github: bool) -> str:
    if _URL.fullmatch(text := text.strip()):
        return text
    folder = base / os.path.expanduser(text)
    if on_github and _GITHUB_NAME.fullmatch(text) and not folder.is_dir():
        return f"https://github.com/{text.removesuffix('.git')}.git"
    found = Path(find_workspace(folder))
    return found.as_uri() if (found / "objects").is_dir() and (found / "HEAD").is_file() else str(found)  # a bare one


def _term(option: Option, value: object) -> Any:
    """An option's value, of the type that its declaration gives."""
    if not option.repeatable:
        return _value(option.kind, value)
    return [_value(option.kind, each) for each in msgspec.convert(value, list)]


def _value(kind: Any, value: Any) -> Any:
    if isinstance(value, Check | Budget) or callable(value):  # from Python
        return value
    if kind is Check:
        return _check(value)
    if kind is Budget:
        limits = msgspec.convert(value, dict[str, Any])
        if unknown := limits.keys() - BUDGET_OPTIONS.keys():
            raise ConfigError(f"There is no limit {min(unknown)}. A budget has: {', '.join(BUDGET_OPTIONS)}.")
        return Budget(**{name: _term(BUDGET_OPTIONS[name], each) for name, each in limits.items() if each is not None})
    if kind is Mapping:
        steps = msgspec.convert(value, dict[str, Any])
        return {step: each is not False and _value(Check, each) for step, each in steps.items()}
    return msgspec.convert(value, kind if kind in (bool, int, float, str) else dict, strict=kind not in (int, float))


class _CheckFields(msgspec.Struct, forbid_unknown_fields=True):
    argv: str | list[str]
    cwd: str | None = None
    env: dict[str, str] | None = None
    timeout: float | None = None


def _check(value: object) -> Check:
    given = msgspec.convert(value, str | list[str] | _CheckFields)
    if not isinstance(given, _CheckFields):
        return Check(given)
    return Check(**{name: each for name, each in msgspec.structs.asdict(given).items() if each is not None})
