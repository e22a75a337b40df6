"""The schemas that typed functions give, as providers must be able to take them."""

from typing import Annotated

import pytest
from msgspec import Meta

from quintet import tool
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
