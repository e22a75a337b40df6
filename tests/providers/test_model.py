"""Naming a model, and where its key may go. Nothing is sent."""

import cattrs
import pytest

from quintet.providers.endpoint import endpoint_of
from quintet.providers.model import Model, ModelEntry, resolve, usual_key_variable
from quintet_actors.errors import ConfigError
from tests.providers.kit import KEY

LOCAL = "http://127.0.0.1:1/v1"
ENTRIES = {
    "work": ModelEntry(model="openai", base_url=f"{LOCAL}?key={KEY}", headers={"api-key": KEY}, context_window=9000),
    "fast": ModelEntry(model="work:small:8b", reasoning_effort="low"),
    "anthropic": ModelEntry(api_key=KEY, reasoning_effort="high", max_output=1),
    "anthropic:big": ModelEntry(max_output=2),
    "loop": ModelEntry(model="loop"),
}


def test_entries_chain_and_the_nearest_setting_wins():
    fast = resolve(Model("fast", context_window=5), ENTRIES)
    assert (fast.name, fast.reasoning_effort, fast.context_window) == ("openai:small:8b", "low", 5)
    assert fast.headers == {"api-key": KEY}
    big = resolve(" Anthropic: big ", ENTRIES)
    assert (big.name, big.max_output, big.reasoning_effort) == ("anthropic:big", 2, "high")


@pytest.mark.parametrize("name", ["fast", "work:x", "anthropic:big", "groq:x"])
def test_a_stored_model_holds_no_secret_and_resolves_to_what_it_was(name):
    model = resolve(name, ENTRIES)
    stored = cattrs.unstructure(model.storable())
    assert KEY not in repr(stored) + repr(model)
    assert resolve(cattrs.structure(stored, Model), ENTRIES) == model == resolve(model, ENTRIES)


def test_what_is_stored_keeps_the_api_version_and_the_plain_fields():
    url, extra = f"https://me:{KEY}@host/x?api-version=1&code={KEY}", {"api_key": KEY, "max_tokens": 5}
    stored = Model("openai:m", base_url=url, extra_body=extra).storable()
    assert (stored.base_url, stored.extra_body) == ("https://host/x?api-version=1", {"max_tokens": 5})


@pytest.mark.parametrize("name", ["work:x", "anthropic:x"])
def test_an_entrys_credentials_do_not_follow_the_model_to_another_address(name):
    assert endpoint_of(resolve(Model(name, base_url="http://127.0.0.1:2"), ENTRIES)).secrets == ()


def test_a_custom_url_gets_a_key_from_the_environment_only_by_name(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f" {KEY}\r\n")
    named = Model("openai:m", base_url=LOCAL, api_key_env=usual_key_variable("openai:m"))
    assert endpoint_of(Model("openai:m")).secrets == endpoint_of(named).secrets == (KEY,)
    assert b"authorization" not in dict(endpoint_of(Model("openai:m", base_url=LOCAL)).headers)


@pytest.mark.parametrize(
    ("name", "url", "target"),
    [
        ("openai:m", "HTTP://Host/v1/ ", "/v1/chat/completions"),
        ("openai:m", "http://host/v1/chat/completions", "/v1/chat/completions"),
        ("openai:m", None, "/v1/responses"),
        ("openai:m", "https://api.openai.com/v1/", "/v1/responses"),
        ("openai-responses:m", "http://[::1]:8/a b?api-version=1", "/a%20b/responses?api-version=1"),
        ("anthropic:m", "http://host", "/v1/messages"),
        ("anthropic:m", "http://host/anthropic/v1/", "/anthropic/v1/messages"),
    ],
)
def test_a_base_url_is_taken_as_people_write_it(name, url, target):
    assert endpoint_of(Model(name, base_url=url, api_key=KEY)).target() == target


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("gpt-5", {}, "PROVIDER:NAME"),
        ("work", {}, "PROVIDER:NAME"),
        ("openai:", {}, "PROVIDER:NAME"),
        ("loop:x", {}, "Unknown provider 'loop'"),
        (None, {}, "PROVIDER:NAME"),
        ("gemini:m", {}, "Set the variable GEMINI_API_KEY"),
        ("openai:m", {"base_url": "localhost:8080"}, "base URL is malformed"),
        ("openai:m", {"base_url": f"http://{KEY}@host:port"}, "base URL is malformed"),
        ("openai:m", {"api_key": f"{KEY}\nx"}, "line break"),
        ("openai:m", {"base_url": LOCAL, "headers": {"x": f"{KEY}\r\ny: z"}}, "header x"),
        ("openai:m", {"base_url": LOCAL, "headers": {f"x: {KEY}": ""}}, "header named 'x'"),
        ("openai:m", {"base_url": LOCAL, "context_window": "8k"}, "context_window"),
        ("openai:m", {"api_key_env": KEY}, "name of an environment variable"),
        ("openai:m", {"price": {"input": 1}}, "input and output"),
        ("openai:m", {"extra_body": []}, "must be a table"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(name, settings, words):
    with pytest.raises(ConfigError, match=words) as caught:
        endpoint_of(resolve(Model(name, **settings), ENTRIES))
    assert KEY not in str(caught.value)
