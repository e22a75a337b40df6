"""Writes reference.md from the parsers, the option declarations and the docstrings. `make docs` runs it.

A field is described by the comment at the end of its line, or by `#:` lines above it.
"""

import argparse
import ast
import enum
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from textwrap import dedent
from typing import Any, NamedTuple, is_typeddict

import attrs
import msgspec
import trio

import quintet
import quintet.testing
from quintet.frontends import server
from quintet.frontends.cli import COMMANDS, build_parser, slash
from quintet.frontends.server.api import OPERATIONS
from quintet.tools.builtin import builtin_tools

PAGE = Path(__file__).with_name("reference.md")
HEAD = """\
# Reference

`make docs` writes this page from the code, so edit the code and not the page.

[Commands](#commands) · [Shared options](#shared-options) · [Slash commands](#slash-commands) ·
[HTTP routes](#http-routes) · [Tools](#tools) · [Events](#events) · [Python options](#python-options) ·
[Python functions](#python-functions) · [Python classes](#python-classes)
"""
# Public to Quintet's other modules only.
INTERNAL = {
    "Host.runs_among",
    "Option",
    "ProceedWithCall",
    "ProceedWithPrompt",
    "Run.respond",
    "SharedBudget.reserve",
    "Subscription.live",
    "Subscription.refill",
    "Subscription.store_moved",
    "Subscription.take",
}
# The names that are meant for callers, in classes that have more.
ONLY = {"ToolContext": ("session_id", "run_id", "call_id", "workspace", "context"), "Tool": ()}
MADE_BY_CALLERS = {"ModelWrapper", "SharedBudget", "testing.ScriptedModel"}


class Field(NamedTuple):
    name: str
    type: str
    default: str
    comment: str


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def names(items: Iterable[str]) -> str:
    return ", ".join(map(code, items))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def table(head: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    """A Markdown table, without its empty columns."""
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    columns = [(title, "---", *rest) for title, *rest in zip(head, *cells, strict=True) if any(rest)]
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True))


def definition(thing: Any) -> tuple[Any, list[str]]:
    """The syntax tree of a function or a class, and its lines."""
    source = dedent(inspect.getsource(thing))
    return ast.parse(source).body[0], source.splitlines()


def docstring(thing: Any) -> str:
    """Its own, and not one that it inherits."""
    return ast.get_docstring(definition(thing)[0]) or ""


def signature(function: Callable[..., Any]) -> str:
    node = definition(function)[0]
    node.args.args = [each for each in node.args.args if each.arg != "self"]
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    returns = re.sub(r"^None$|'", "", ast.unparse(node.returns))
    prefix = "await " if isinstance(node, ast.AsyncFunctionDef) else ""
    if returns.startswith("AsyncIterator["):
        prefix, returns = "async with ", returns[len("AsyncIterator[") : -1]
    return f"{prefix}{node.name}({ast.unparse(node.args)})" + (f" -> {returns}" if returns else "")


def fields(kind: type) -> Iterator[Field]:
    """The annotated fields of a class, those of its bases first."""
    node, lines = definition(kind)
    module = inspect.getmodule(kind)
    for base in (getattr(module, each.id, None) for each in node.bases if isinstance(each, ast.Name)):
        if getattr(base, "__module__", "").startswith("quintet"):
            yield from fields(base)
    for each in node.body:
        if isinstance(each, ast.AnnAssign) and not each.target.id.startswith("_"):
            annotation = each.annotation
            if ast.unparse(annotation).startswith("Annotated["):
                annotation = annotation.slice.elts[0]
            yield Field(each.target.id, ast.unparse(annotation), default_of(each.value), comment_on(each, lines))


def default_of(value: ast.expr | None) -> str:
    if isinstance(value, ast.Call) and ast.unparse(value.func) == "field":
        given = {each.arg: ast.unparse(each.value) for each in value.keywords}
        return f"{given['factory']}()" if "factory" in given else given.get("default", "")
    return ast.unparse(value) if value else ""


def comment_on(node: ast.stmt, lines: list[str]) -> str:
    above = re.search(r"(?:^ *#: .*\n)*\Z", "".join(f"{line}\n" for line in lines[: node.lineno - 1]), re.MULTILINE)[0]
    beside = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode().strip().removeprefix("# ")
    return above.replace("#: ", "").strip() or beside


def flag(action: argparse.Action) -> tuple[str, str]:
    value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices or [action.dest])
    return code(f"{', '.join(action.option_strings)} {value}".strip()), (action.help or "") % vars(action)


def commands() -> Iterator[str]:
    """Each command with its own options, then the groups of options that several take."""
    parsers = build_parser(with_options=True)._subparsers._group_actions[0].choices
    shared: dict[str, tuple[list[tuple[str, str]], list[str]]] = {}
    yield "## Commands\n\nEvery command has `--help`, and `quintet --version` shows the version.\n"
    for name, parser in parsers.items():
        own = []
        for group in parser._action_groups:
            rows = [flag(action) for action in group._group_actions if action.dest != "help"]
            if group not in (parser._positionals, parser._optionals) and group.title != "server":
                usual, takers = shared.setdefault(group.title, (rows, []))
                takers.append(name)
                rows = [row for row in rows if row not in usual]
            own += rows
        yield f"### quintet {name}\n\n{sentence(COMMANDS[name][1])}.\n"
        if own:
            yield table(("Argument", "Meaning"), own)
    yield "## Shared options\n"
    for title, (rows, takers) in shared.items():
        yield f"### {sentence(title)}\n\nFor {names(takers)}.\n"
        yield table(("Option", "Meaning"), rows)
    yield "## Slash commands\n"
    yield table(("Command", "Does"), ((code(name), sentence(text)) for name, text in slash.summaries().items()))


def routes() -> Iterator[str]:
    def row(operation: Any) -> tuple[str, ...]:
        query, body = (operation.types.get(part) for part in ("query", "body"))
        takes = [f"?{each.encode_name}" for each in msgspec.structs.fields(query)] if query else []
        takes += [each.encode_name for each in msgspec.structs.fields(body)] if body else []
        route = code(f"{operation.method} {operation.path}")
        return route, names(takes), str(operation.status), docstring(operation.handler)

    yield "## HTTP routes\n\nA server's `/openapi.json` describes every field and reply.\n"
    yield table(("Route", "Takes", "Status", "Does"), map(row, OPERATIONS))


def tools() -> Iterator[str]:
    async def specs() -> list[quintet.ToolSpec]:
        return [tool.spec for tool in await builtin_tools(None, workspace=True)]

    rows = ((code(spec.name), names(spec.parameters["properties"]), spec.description) for spec in trio.run(specs))
    yield "## Tools\n"
    yield table(("Tool", "Arguments", "What the model is told"), rows)


def events() -> Iterator[str]:
    def row(name: str, payload: type) -> tuple[str, ...]:
        parts = [code(each.name) + (f" ({each.comment})" if each.comment else "") for each in fields(payload)]
        return f"`{name}`, `{payload.__name__}`", docstring(payload), ", ".join(parts)

    yield "## Events\n\nThe classes are in `quintet.events`.\n"
    yield table(("Type and class", "Is", "Payload"), (row(*each) for each in quintet.events.PAYLOADS.items()))


def options() -> Iterator[str]:
    def rows(kind: type, declared: Mapping[str, quintet.Option]) -> Iterator[tuple[str, ...]]:
        for each in fields(kind):
            if option := declared.get(each.name):
                meaning = ". ".join(sentence(part) for part in (option.help, each.comment) if part)
                given_by = "" if option.kind is quintet.Budget else option.flag or ""  # its fields have the flags
                yield code(each.name), code(each.type.removesuffix(" | None")), code(given_by), meaning

    head = ("Option", "Type", "Flag", "Meaning")
    shared = quintet.SESSION_OPTIONS | quintet.RUN_OPTIONS
    own = {name: quintet.Option() for name in quintet.BatchOptions.__optional_keys__ - shared.keys()}
    yield "## Python options\n"
    for kind, declared in (
        (quintet.SessionOptions, quintet.SESSION_OPTIONS),
        (quintet.RunOptions, quintet.RUN_OPTIONS),
        (quintet.Budget, quintet.BUDGET_OPTIONS),
        (quintet.BatchOptions, own),
    ):
        yield f"### {kind.__name__}\n\n{docstring(kind)}\n"
        yield table(head, rows(kind, declared))


def public() -> dict[str, Any]:
    return (
        {name: getattr(quintet, name) for name in quintet.__all__}
        | {f"testing.{name}": getattr(quintet.testing, name) for name in ("call", "finish", "say", "together")}
        | {"testing.ScriptedModel": quintet.testing.ScriptedModel}
        | {f"frontends.server.{name}": getattr(server, name) for name in ("open_app", "Limits")}
    )


def functions() -> Iterator[str]:
    found = {name: each for name, each in public().items() if inspect.isfunction(each)}
    rows = ((code(signature(each).replace(each.__name__, name, 1)), docstring(each)) for name, each in found.items())
    yield "## Python functions\n\nNames start at `quintet`.\n"
    yield table(("Function", "Does"), rows)


def members(kind: type) -> Iterator[tuple[str, str]]:
    """The methods and properties that have a docstring."""
    for name, member in vars(kind).items():
        function = member.fget if isinstance(member, property) else member
        hidden = name.startswith("_") or f"{kind.__name__}.{name}" in INTERNAL
        if inspect.isfunction(function) and function.__doc__ and not hidden:
            yield code(name if isinstance(member, property) else signature(function)), docstring(function)


def describe(name: str, kind: type) -> Iterator[str]:
    yield f"### {name}\n\n{docstring(kind)}".rstrip() + "\n"
    if issubclass(kind, enum.Enum):
        yield f"Values: {names(each.value for each in kind)}.\n"
        return
    shown = [each for each in fields(kind) if each.name in ONLY.get(name, [each.name])]
    if any(each.comment for each in shown):
        rows = ((code(each.name), code(each.type), code(each.default), sentence(each.comment)) for each in shown)
        yield table(("Field", "Type", "Default", "Meaning"), rows)
    elif shown:
        yield f"Fields: {names(f'{each.name}={each.default}'.removesuffix('=') for each in shown)}.\n"
    if name in MADE_BY_CALLERS:
        yield code(signature(kind.__init__).replace("__init__", name)) + "\n"
    if not attrs.has(kind) and (rows := list(members(kind))):
        yield table(("Member", "Does"), rows)


def classes() -> Iterator[str]:
    found = {name: each for name, each in public().items() if inspect.isclass(each) and not is_typeddict(each)}
    errors = {name: each for name, each in found.items() if issubclass(each, Exception)}
    yield "## Python classes\n"
    for name in dict.fromkeys(["Host", "Session", "Run", "Result", *found]):
        if name not in errors and name not in {"Budget", *INTERNAL}:
            yield from describe(name, found[name])
    yield "### Errors\n"
    yield table(("Exception", "Means"), ((code(name), docstring(each)) for name, each in errors.items()))


def reference() -> str:
    sections = (commands, routes, tools, events, options, functions, classes)
    return "\n".join([HEAD, *(part for section in sections for part in section())])


if __name__ == "__main__":
    PAGE.write_text(reference())
