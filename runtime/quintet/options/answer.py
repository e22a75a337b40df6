"""The options on a run's answer: `output`, and the functions among its `checks`. Only their outline can be stored."""

import inspect
import json
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec
from attrs import evolve

from quintet_actors.errors import ConfigError, ToolError
from quintet_actors.state.checkpoint import AnswerTerms
from quintet_actors.state.result import Result

from ..util.codec import to_json
from ..util.shapes import shape_of
from ..util.threads import in_thread
from .run import RunOptions

MAX_SCHEMA_BYTES = 100_000  # it is sent with every prompt, and saved with every commit
ERRORS_SHOWN = 10


class AnswerChecks:
    """The caller's type and functions for one run, and the `terms` that stand for them in its checkpoint.

    Making one with an `output` blocks. It raises ConfigError if a resume lacks what the `stored` terms name.
    """

    def __init__(self, options: RunOptions, stored: AnswerTerms) -> None:
        self._parsed: dict[str, Any] = {}  # by their JSON, so that the result has the very value that was checked
        self.functions = _named([each for each in _checks(options) if callable(each)])
        output = options.get("output")
        if missing := [name for name, _ in stored.functions if name not in self.functions]:
            raise ConfigError(f"This run is checked by functions. Give them again: checks=[{', '.join(missing)}]")
        if stored.type_name and output is None:
            raise ConfigError(f"This run's answer is typed. Give the type again: output={stored.type_name}")
        self._parse: Callable[[str], Any] = msgspec.json.decode
        schema: Any = stored.schema if output is None else output
        type_name = ""
        if isinstance(schema, Mapping):
            self._parse = _parser_for(schema := _plain(schema))
        elif output is not None:
            shape = shape_of(output)
            schema, self._parse, type_name = shape.schema, shape.parse_json, getattr(output, "__name__", str(output))
        functions = tuple((name, _about(function)) for name, function in self.functions.items())
        timeout = options.get("check_timeout") or stored.timeout
        self.terms = evolve(stored, schema=schema, type_name=type_name, functions=functions)
        self.terms = evolve(self.terms, timeout=timeout) if functions else self.terms

    async def parse_output(self, text: str) -> Any:
        try:
            self._parsed[text] = await in_thread(partial(self._parse, text))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(f"The output is not valid JSON: {error}") from None
        return self._parsed[text]

    async def typed(self, result: Result) -> Result:
        """The result with its output as a value of the caller's type."""
        text = json.dumps(result.output, ensure_ascii=False)
        if result.output is None or not self.terms.type_name:
            return result
        return evolve(result, output=self._parsed[text] if text in self._parsed else await self.parse_output(text))


def has_answer_checks(options: RunOptions, stored: AnswerTerms) -> bool:
    return options.get("output") is not None or any(map(callable, _checks(options))) or stored != AnswerTerms()


def _checks(options: RunOptions) -> list[Any]:
    if callable(checks := options.get("checks")):
        raise ConfigError("checks takes a list: checks=[function]")
    return list(checks) if isinstance(checks, list | tuple) else []


def _named(functions: list[Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    named, uses = {}, Counter[str]()
    for function in functions:
        inner = function.func if isinstance(function, partial) else function
        uses[name := getattr(inner, "__name__", type(inner).__name__)] += 1
        named[name if uses[name] == 1 else f"{name} #{uses[name]}"] = function
    return named


def _about(function: Callable[..., Any]) -> str:
    """The first paragraph of its docstring, which the model is told."""
    inner = function.func if isinstance(function, partial) else function
    return " ".join((inspect.getdoc(inner) or "").partition("\n\n")[0].split())


def _plain(schema: Mapping[str, Any]) -> dict[str, Any]:
    try:
        if len(data := to_json(schema)) > MAX_SCHEMA_BYTES:
            raise ConfigError(f"The schema for `output` may take {MAX_SCHEMA_BYTES:,} bytes.")
        return msgspec.json.decode(data, type=dict)
    except (TypeError, RecursionError) as error:
        raise ConfigError(f"The schema for `output` must be plain JSON: {error}") from None


def _parser_for(schema: dict[str, Any]) -> Callable[[str], Any]:
    """A parser for a JSON Schema. It may be a stranger's, so no reference is fetched and patterns take linear time."""
    try:
        import jsonschema_rs
    except ImportError:
        raise ConfigError("A JSON Schema as `output` needs: pip install 'quintet-runtime[schema]'") from None
    try:
        validator = jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=True, pattern_options=jsonschema_rs.RegexOptions()
        )
    except ValueError as error:
        raise ConfigError(f"The schema for `output` cannot be used: {str(error).splitlines()[0]}") from None

    def parse(text: str) -> Any:
        value = msgspec.json.decode(text)
        errors = zip(range(ERRORS_SHOWN), validator.iter_errors(value), strict=False)
        if found := [f"{'.'.join(map(str, ['output', *error.instance_path]))}: {error.message}" for _, error in errors]:
            raise ToolError("; ".join(found))
        return value

    return parse
