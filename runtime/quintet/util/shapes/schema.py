"""JSON Schemas as providers take them, and reading a model's arguments by one."""

import json
from contextlib import suppress
from typing import Any

Schema = dict[str, Any]

_NULL = {"type": "null"}
_IMPLIED: tuple[tuple[str, Any], ...] = (("default", None), ("required", []), ("additionalProperties", False))
# Gemini's schemas have no exclusive bounds. A value is still checked against the exact one.
_BOUNDS = {"exclusiveMinimum": ("minimum", 1), "exclusiveMaximum": ("maximum", -1)}
# Pydantic takes a constraint on any type, and fails only when it meets a value.
_SIZES, _ORDER = {"minLength", "maxLength", "pattern"}, {"gt", "ge", "lt", "le", "multiple_of"}
_UNFIT = {"integer": _SIZES, "number": _SIZES, "boolean": _SIZES, "string": _ORDER, "array": _ORDER, "object": _ORDER}
# Text parameters that may hold a document. An object given as a path, an id or a command is a mistake.
_DOCUMENTS = {"content", "contents", "text", "body", "data", "json", "payload", "new", "summary"}


def plain_schema(schema: Schema) -> Schema:
    """A schema without references, titles or needless null branches, which cost tokens and which some servers refuse.

    Raises TypeError for a constraint that does not fit its type.
    """
    return _plain(schema, schema.get("$defs", {}), ())


def _plain(node: Schema, definitions: Schema, within: tuple[str, ...], *, optional: bool = False) -> Schema:
    node = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
    if optional and len(branches := [branch for branch in node.get("anyOf", ()) if branch != _NULL]) == 1:
        del node["anyOf"]
        node = branches[0] | node
    if "$ref" in node:
        if (name := node.pop("$ref").rpartition("/")[2]) in within:
            return {"description": f"Another {name}, with the same fields as the one that holds it."}
        return _plain(definitions[name] | node, definitions, (*within, name))
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if all(isinstance(choice, str) for choice in node.get("enum", [None])):
        node["type"] = "string"
    if "format" not in node and (unfit := node.keys() & _UNFIT.get(str(node.get("type")), ())):
        raise TypeError(f"{', '.join(sorted(unfit))} cannot be enforced on a value of type {node['type']}.")
    if node.get("type") == "array":  # OpenAI and Gemini refuse one that does not say what it holds.
        node["items"] = node.get("items") or {}
    for exclusive, (inclusive, step) in _BOUNDS.items():
        if exclusive in node:
            node[inclusive] = node.pop(exclusive) + (step if node.get("type") == "integer" else 0)
    for key in ("items", "additionalProperties", "propertyNames"):
        if isinstance(node.get(key), dict):
            node[key] = _plain(node[key], definitions, within)
    for key in node.keys() & {"anyOf", "allOf", "prefixItems"}:
        node[key] = [_plain(branch, definitions, within) for branch in node[key]]
    for key in node.keys() & {"properties", "patternProperties"}:
        node[key] = {
            name: _plain(value, definitions, within, optional=name not in node.get("required", ()))
            for name, value in node[key].items()
        }
    dropped = ("title", "$defs", "discriminator")
    return {key: value for key, value in node.items() if key not in dropped and (key, value) not in _IMPLIED}


def mended(value: Any, schema: Schema, name: str = "") -> Any:
    """What a model meant by an array or object inside a string, or by a JSON document given where text is wanted."""
    branches = {str(branch.get("type")): branch for branch in schema.get("anyOf", [schema])}
    if isinstance(value, str) and "string" not in branches and branches.keys() & {"array", "object"}:
        with suppress(ValueError):
            value = inner if isinstance(inner := json.loads(value), list | dict) else value
    if isinstance(value, list) and "array" in branches:
        return [mended(each, branches["array"].get("items") or {}) for each in value]
    if isinstance(value, dict) and "object" in branches:
        properties = branches["object"].get("properties", {})
        return {key: mended(each, properties.get(key, {}), key) for key, each in value.items()}
    lines = isinstance(value, list) and value and all(isinstance(each, str) for each in value)  # or a JSON array?
    if isinstance(value, dict | list) and "string" in branches and name in _DOCUMENTS and not lines:
        text = json.dumps(value, indent=2, ensure_ascii=False)
        return f"{text}\n" if name == "content" else text
    return value
