"""Tests inside source files. Each function gives the new code with the old tests, which is `new` if none changed."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence

Span = tuple[int, int]

_EXAMPLE = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*[^\s\"'].*|\n[ \t]*(['\"])(?!\1\1).*)*", re.MULTILINE)
_COMMENTS = r"//[^\n]*|/\*(?s:.*?)\*/"
_RUST_TOKEN = re.compile(rf"""{_COMMENTS}|\br(#*)"(?s:.*?)"\1|"(?s:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|[][(){{}};]""")
_JS_TOKEN = re.compile(rf"""{_COMMENTS}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?s:\\.|[^`\\])*`|[][(){{}}]""")
_RUST_TEST = re.compile(r"#\[(cfg\((all\()?test\b|(\w+::)*(rs)?test\b)|\bmod tests?\b")
_RUST_MODULE = re.compile(r"\bmod (\w+)\s*$")
_RUST_DOCS = re.compile(
    r"^((?:[ \t]*///.*\n)*+)(?:[ \t]*#\[.*\n)*+[ \t]*(?:(?:pub(?:\(.*?\))?|const|async|unsafe) )*"
    r"(?:fn|struct|enum|trait|type|mod|macro_rules!) (\w+)",
    re.MULTILINE,
)
_JS_TEST = re.compile(r"^(?:if \(import\.meta\.vitest\)\s*|(?:test|it|describe|suite)(?:\.\w+)?)(?=[({])", re.MULTILINE)


def examples_in(text: str) -> list[list[str]]:
    """The doctest examples of a text, whatever their indentation."""
    return [found[0].replace('"""', "").split() for found in _EXAMPLE.finditer(text)]


def python(old: str, new: str, *, functions: bool, doctests: bool) -> str:
    try:
        if doctests:
            new = _with_old_docstrings(old, new)
        if functions:
            main = re.search(r"^if __name__ ==", new, re.MULTILINE)
            new = _swapped(old, _python_tests(old), new, _python_tests(new), main.start() if main else len(new))
    except (SyntaxError, ValueError, RecursionError):
        pass  # what does not parse runs no test, and its tests are then missed
    return new


def javascript(old: str, new: str) -> str:
    return _swapped(old, _javascript_tests(old), new, _javascript_tests(new), len(new))


def rust(old: str, new: str) -> str:
    return _with_old_rust_items(old, _with_old_rust_docs(old, new))


def _swapped(old: str, were: Sequence[Span], new: str, are: Sequence[Span], at: int) -> str:
    """`new` without its spans, and with those of `old` in place of the last, or else `at` that position."""
    tests = [old[start:end].strip() for start, end in were]
    if tests == [new[start:end].strip() for start, end in are]:
        return new
    *others, last = are or [(at, at)]
    return _replaced(new, {**dict.fromkeys(others, "\n"), last: "\n" + "\n\n".join(tests) + "\n"})


def _replaced(text: str, parts: dict[Span, str]) -> str:
    for (start, end), part in sorted(parts.items(), reverse=True):
        text = text[:start] + part + text[end:]
    return text


def _line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text)), len(text)]


def _python_tests(text: str) -> list[Span]:
    starts, spans = _line_starts(text), []
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            bases = " ".join(map(ast.unparse, getattr(node, "bases", ())))
            if node.name.lower().startswith("test") or "TestCase" in bases:
                first = min(each.lineno for each in (node, *node.decorator_list))
                spans.append((starts[first - 1], starts[node.end_lineno or first]))
    return spans


def _docstrings(text: str) -> dict[str, tuple[Span, str]]:
    """By qualified name, the lines of each docstring, or the place for one, and the indentation there."""
    starts, found = _line_starts(text), {}

    def visit(node: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, name: str) -> None:
        if node.body:
            first = node.body[0]
            start = starts[min(each.lineno for each in (first, *getattr(first, "decorator_list", ()))) - 1]
            end = start if ast.get_docstring(node) is None else starts[first.end_lineno or first.lineno]
            if not (indent := text[start : start + first.col_offset]).strip():
                found[name] = (start, end), indent
        for child in node.body:
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                visit(child, f"{name}.{child.name}")

    visit(ast.parse(text), "")
    return found


def _with_old_docstrings(old: str, new: str) -> str:
    were, parts = _docstrings(old), {}
    for name, ((start, end), indent) in _docstrings(new).items():
        was = old[slice(*were[name][0])] if name in were else ""
        if examples_in(was) and examples_in(was) != examples_in(new[start:end]):
            parts[start, end] = indent + was.lstrip()
    return _replaced(new, parts)


def _closings(tokens: re.Pattern[str], text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The closing brackets and semicolons that are inside no bracket."""
    depth = 0
    for token in tokens.finditer(text, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0 and token[0] in (")", "]", "}", ";"):
            yield token


def _javascript_tests(text: str) -> list[Span]:
    ends = ((found.start(), next(_closings(_JS_TOKEN, text, found.end()), None)) for found in _JS_TEST.finditer(text))
    return [(start, closing.end()) for start, closing in ends if closing]


def _rust_items(text: str) -> tuple[list[Span], dict[str, Span]]:
    """The items that are there only for tests, and the bodies of the other modules by name."""
    tests, modules, start = [], {}, 0
    for closing in _closings(_RUST_TOKEN, text):
        if closing[0] == ";" or (closing[0] == "}" and not text.startswith(";", closing.end())):
            item = text[start : closing.end()]
            opening = next((token for token in _RUST_TOKEN.finditer(item) if token[0] == "{"), closing)
            head = re.sub(_COMMENTS, "", item[: opening.start()])
            if _RUST_TEST.search(head):
                inner = re.match(r"(\s*(#!\[.*\]|//!.*))*", item)  # these belong to the file
                tests.append((start + (inner.end() if inner else 0), closing.end()))
            elif closing[0] == "}" and (module := _RUST_MODULE.search(head)):
                modules[module[1]] = start + opening.end(), closing.start()
            start = closing.end()
    return tests, modules


def _with_old_rust_items(old: str, new: str) -> str:
    (were, old_modules), (_, modules) = _rust_items(old), _rust_items(new)
    inner = {
        span: _with_old_rust_items(old[slice(*old_modules[name])], new[slice(*span)])
        for name, span in modules.items()
        if name in old_modules
    }
    new = _replaced(new, inner)
    return _swapped(old, were, new, _rust_items(new)[0], len(new))


def _rust_docs(text: str) -> dict[tuple[str, int], Span]:
    crate = re.search(r"^(//!.*\n)+", text, re.MULTILINE)
    docs, seen = {("", 0): crate.span() if crate else (0, 0)}, Counter[str]()
    for found in _RUST_DOCS.finditer(text):
        docs[found[2], seen[found[2]]] = found.span(1)
        seen[found[2]] += 1
    return docs


def _with_old_rust_docs(old: str, new: str) -> str:
    were, parts = _rust_docs(old), {}
    for name, span in _rust_docs(new).items():
        was = old[slice(*were.get(name, (0, 0)))]
        if "```" in was and was.split("```")[1::2] != new[slice(*span)].split("```")[1::2]:
            parts[span] = was
    return _replaced(new, parts)
