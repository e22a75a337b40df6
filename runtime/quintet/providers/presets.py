"""The built-in providers, as data."""

import re
from collections.abc import Mapping

from attrs import frozen


@frozen(kw_only=True)
class Dialect:
    """The variant of a wire format that one server accepts. It starts as the preset's, and adapts to refusals."""

    images: bool = True
    output_limit: int | None = None  # the most that may be asked for
    limit_field: str = "max_tokens"
    usage_option: bool = True  # `stream_options`
    call_id: str = ".+"  # ids that do not match are replaced
    user_after_tool: bool = True  # a user message may follow a tool result directly
    needs_reasoning: bool = False  # every reply must carry `reasoning_content`
    needs_signature: bool = False  # every reply with calls must carry a thought signature
    adaptive_thinking: bool = True  # rather than a budget of tokens
    thinking_display: bool = True
    thinking_off: str = "disabled"  # the type that switches thinking off; empty if the model always thinks
    cache_marks: bool = True
    cache_key: bool = False  # `prompt_cache_key`
    cache_on_request: tuple[str, ...] = ()  # how the names start of models that a router caches only when asked to
    encrypted_reasoning: bool = True
    reasoning_summary: bool = True
    reports_cost: bool = False  # in US dollars, as `usage.cost`


@frozen(kw_only=True)
class Preset:
    base_url: str
    key_variable: str | None
    format: str = "chat"
    dialect: Dialect = Dialect()
    window: int | None = None  # a better guess than the fallback, for a model that nothing else knows
    hosted: bool = True  # so that a hosted model of the same name hints at its window and price
    # A cloud has a module of this name in `clouds`, and many addresses. Its `base_url` only names it to the table.
    cloud: str | None = None
    hosts: str = ""  # a pattern for a cloud's own hosts
    key_header: str | None = None  # for the key, which is otherwise a bearer token
    body: Mapping[str, str | None] | None = None  # fields over the format's own; None removes one

    def is_at(self, url: str) -> bool:
        if self.cloud:
            return bool(re.match(rf"https://(?:{self.hosts})(?:/|$)", url.strip()))
        return url.strip().rstrip("/").removesuffix("/v1") == self.base_url.removesuffix("/v1")


_OPENAI = "https://api.openai.com/v1"
_RESPONSES, _MESSAGES = Dialect(call_id=".{1,64}", cache_key=True), Dialect(call_id="[a-zA-Z0-9_-]+")

PRESETS = {
    "openai": Preset(base_url=_OPENAI, key_variable="OPENAI_API_KEY"),  # for compatible servers: see `preset_of`
    "openai-responses": Preset(
        base_url=_OPENAI,
        key_variable="OPENAI_API_KEY",
        format="responses",
        dialect=_RESPONSES,
        window=128_000,
    ),
    "anthropic": Preset(
        base_url="https://api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        format="anthropic",
        dialect=_MESSAGES,
        window=200_000,
        key_header="x-api-key",
    ),
    "bedrock": Preset(
        base_url="https://bedrock-runtime.us-east-1.amazonaws.com",
        key_variable="AWS_BEARER_TOKEN_BEDROCK",
        format="anthropic",
        dialect=_MESSAGES,
        window=200_000,
        cloud="bedrock",
        hosts=r"([\w-]+\.)?bedrock-runtime(-fips)?\.[a-z]{2}-[a-z-]+-\d+\.(vpce\.)?amazonaws\.com",
        body={"anthropic_version": "bedrock-2023-05-31", "model": None, "stream": None},
    ),
    "vertex": Preset(
        base_url="https://aiplatform.googleapis.com/v1",
        key_variable="CLOUDSDK_AUTH_ACCESS_TOKEN",
        format="anthropic",
        dialect=_MESSAGES,
        window=200_000,
        cloud="vertex",
        hosts=r"([a-z0-9-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
        body={"anthropic_version": "vertex-2023-10-16", "model": None},
    ),
    "azure": Preset(
        base_url="https://resource.openai.azure.com",
        key_variable="AZURE_OPENAI_API_KEY",
        format="responses",
        dialect=_RESPONSES,
        window=128_000,
        cloud="azure",
        hosts=r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
        key_header="api-key",
    ),
    "gemini": Preset(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        dialect=Dialect(needs_signature=True),
        window=1_000_000,
    ),
    "deepseek": Preset(
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        dialect=Dialect(images=False, needs_reasoning=True),
        window=128_000,
    ),
    "qwen": Preset(
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        window=128_000,
    ),
    "openrouter": Preset(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        dialect=Dialect(cache_on_request=("anthropic/", "~anthropic/"), reports_cost=True),
    ),
    "groq": Preset(base_url="https://api.groq.com/openai/v1", key_variable="GROQ_API_KEY"),
    "mistral": Preset(
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        dialect=Dialect(usage_option=False, call_id="[a-zA-Z0-9]{9}", user_after_tool=False, cache_key=True),
    ),
    "ollama": Preset(base_url="http://localhost:11434/v1", key_variable=None, hosted=False),
}
