"""The OpenAPI 3.1 document, made from the handlers' signatures and the events' own classes."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.responses import Response

import quintet
from quintet import events

from .errors import ErrorBody
from .routing import Operation

_REFERENCE = "#/components/schemas/{name}"
_SESSION_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
OpenApiObject = dict[str, Any]


def document(private: Sequence[Operation], public: Sequence[Operation]) -> OpenApiObject:
    operations = [*private, *public]
    named = (operation.types.get(part) for operation in operations for part in ("body", "query", "return"))
    kinds = [ErrorBody, quintet.Event, *events.PAYLOADS.values(), *filter(_is_json, named)]
    _, schemas = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas["Event"]["oneOf"] = [
        {"properties": {"type": {"const": name}, "payload": _reference(kind)}} for name, kind in events.PAYLOADS.items()
    ]
    paths: dict[str, OpenApiObject] = {}
    for operation in operations:
        entry: OpenApiObject = _entry(operation, schemas) | ({"security": []} if operation in public else {})
        paths.setdefault(operation.path, {})[operation.method.lower()] = entry
    return {
        "openapi": "3.1.0",
        "info": {"title": "Quintet", "version": version("quintet-runtime")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _entry(operation: Operation, schemas: OpenApiObject) -> OpenApiObject:
    types = operation.types
    query = schemas[types["query"].__name__]["properties"] if "query" in types else {}
    entry: OpenApiObject = {
        "operationId": operation.handler.__name__,
        "description": inspect.getdoc(operation.handler),
        "parameters": [
            *([_SESSION_ID] if "opened" in types else []),
            *({"name": name, "in": "query", "schema": _not_null(schema)} for name, schema in query.items()),
        ],
        "responses": {
            str(operation.status): {"description": "Done."} | _reply(operation),
            "default": {"description": "Refused."} | _json(ErrorBody),
        },
    }
    if body := types.get("body"):
        entry["requestBody"] = {"required": bool(schemas[body.__name__]["required"])} | _json(body)
    return entry


def _reply(operation: Operation) -> OpenApiObject:
    if (kind := operation.types["return"]) is type(None):
        return {}
    return _json(kind) if _is_json(kind) else {"content": {operation.media_type: {}}}


def _is_json(kind: type | None) -> bool:
    return kind is not None and not issubclass(kind, Response | None)


def _not_null(schema: OpenApiObject) -> OpenApiObject:
    """The schema without its null branch, which a query cannot spell."""
    return next((each for each in schema.get("anyOf", ()) if each.get("type") != "null"), schema)


def _reference(kind: type) -> OpenApiObject:
    return {"$ref": _REFERENCE.format(name=kind.__name__)}


def _json(kind: type) -> OpenApiObject:
    return {"content": {"application/json": {"schema": _reference(kind)}}}
