"""Typed functions as tools: their schemas, their argument checks and their results."""

import dataclasses
import datetime
import json
import subprocess
import sys
from typing import Annotated, Literal, NotRequired, TypedDict

import annotated_types
import attrs
import pydantic
import pytest
from msgspec import Meta
from pydantic import BaseModel, Field, PositiveInt

from quintet import ConfigError, tool
from quintet.util.shapes import shape_of
from quintet_actors.errors import ToolError


@tool
def sample(seconds: Annotated[float, Meta(gt=0)], anything: list): ...


def test_a_schema_has_no_exclusive_bound_and_no_array_without_items():
    assert sample.spec.parameters["properties"] == {
        "seconds": {"type": "number", "minimum": 0},
        "anything": {"type": "array", "items": {}},
    }


def test_an_exclusive_bound_is_still_enforced():
    with pytest.raises(ToolError, match="> 0"):
        sample.parse('{"seconds": 0, "anything": []}')


class Model(BaseModel):
    cents: PositiveInt


@dataclasses.dataclass
class Data:
    cents: int = Field(gt=0)


@attrs.frozen
class Attrs:
    cents: Annotated[int, Field(gt=0)]
    notes: list[str] = attrs.Factory(list)


@attrs.frozen
class Validated:
    cents: int = attrs.field(validator=attrs.validators.gt(0))


class Typed(TypedDict):
    cents: Annotated[int, annotated_types.Gt(0)]
    note: NotRequired[str]


class Mixed(TypedDict):
    cents: Annotated[int, Meta(gt=0)]
    other: NotRequired[Model | None]


@pydantic.dataclasses.dataclass
class Checked:
    cents: PositiveInt


@pytest.mark.parametrize("kind", [Model, Data, Attrs, Validated, Typed, Mixed, Checked])
def test_a_constraint_holds_in_every_kind_of_record(kind):
    shape = shape_of(list[kind])
    (value,) = shape.parse([{"cents": 5}])
    assert type(value) is (dict if kind in (Typed, Mixed) else kind)
    assert shape.dump(value)["cents"] == 5
    assert shape.schema["items"]["required"] == ["cents"]
    for bad in ({"cents": -999_999}, {}):
        with pytest.raises(ToolError, match="cents"):
            shape.parse([bad])


def test_a_field_as_a_default_gives_the_bound_the_default_and_the_description():
    @tool
    def refund(cents: int = Field(gt=0, description="How much"), times: int = Field(2, le=3), why: str = "none"): ...

    assert refund.spec.parameters == {
        "type": "object",
        "properties": {
            "cents": {"type": "integer", "minimum": 1, "description": "How much"},
            "times": {"type": "integer", "maximum": 3, "default": 2},
            "why": {"type": "string", "default": "none"},
        },
        "required": ["cents"],
    }
    assert refund.parse('{"cents": 1}').times == 2
    for bad in ('{"cents": 0}', '{"cents": 1, "times": 4}', '{"cents": 1, "other": 4}', "{"):
        with pytest.raises(ToolError):
            refund.parse(bad)


class Foreign(BaseModel):
    cents: Annotated[int, Meta(gt=0)]


@pytest.mark.parametrize(
    "kind",
    [
        Foreign,
        Annotated[str, Field(gt=0)],
        Annotated[int, Field(max_length=3)],
        Annotated[int, Field(pattern="a")],
        Annotated[str, Meta(gt=0)],
        Annotated[datetime.datetime, annotated_types.Timezone(...)],
    ],
)
def test_a_constraint_that_cannot_be_enforced_is_refused_at_definition(kind):
    def refund(cents: kind): ...

    with pytest.raises(ConfigError, match="refund"):
        tool(refund)


class Leaf(BaseModel):
    kind: Literal["leaf"]
    value: int | None


class Tree(BaseModel):
    kind: Literal["tree"]
    children: list[Annotated["Tree | Leaf", Field(discriminator="kind")]]


def test_a_recursive_model_has_a_schema_without_references_and_is_checked_to_any_depth():
    shape = shape_of(Tree)
    assert "#/" not in json.dumps(shape.schema)
    assert "null" in json.dumps(shape.schema)
    with pytest.raises(ToolError, match=r"children\.0.*children\.0.*value"):
        shape.parse({"kind": "tree", "children": [{"kind": "tree", "children": [{"kind": "leaf", "value": "x"}]}]})


async def test_a_result_is_written_by_its_models_rules_and_keeps_to_its_type():
    class User(BaseModel):
        born: datetime.date
        password: str = Field(exclude=True)

    @tool
    async def users(count: int) -> Annotated[list[User], Field(min_length=1)]:
        return [User(born=datetime.date(2000, 1, 2), password="secret")] * count

    assert (await users.run(users.parse('{"count": 1}'), None)).text == '[{"born":"2000-01-02"}]'
    with pytest.raises(ToolError, match="declared type"):
        await users.run(users.parse('{"count": 0}'), None)


@pytest.mark.parametrize("item", [Validated, Model])
def test_json_in_a_string_and_a_document_that_is_not_in_one_are_understood(item):
    @tool
    def save(path: str, content: str, items: list[item] | None = None): ...

    parsed = save.parse(json.dumps({"path": "[1]", "content": {"é": 1}, "items": '[{"cents": 2}]'}))
    assert (parsed.path, parsed.content, parsed.items) == ("[1]", '{\n  "é": 1\n}\n', [item(cents=2)])
    for bad in ({"path": {"a": 1}}, {"content": ["lines", "or JSON?"]}, {"items": '[{"cents": 0}]'}):
        with pytest.raises(ToolError):
            save.parse(json.dumps({"path": "a", "content": ""} | bad))


def test_pydantic_is_not_imported_for_a_type_that_does_not_use_it():
    code = "import sys, quintet\n@quintet.tool\ndef f(a: list[int]) -> str: ...\nassert 'pydantic' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_strict_model_takes_what_json_has_for_its_types():
    class Visit(BaseModel, strict=True):
        day: datetime.date

    @tool
    def book(visit: Visit): ...

    assert book.parse('{"visit": {"day": "2000-01-02"}}').visit.day == datetime.date(2000, 1, 2)
