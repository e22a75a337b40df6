"""The built-in providers, as data."""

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
    cache_marks: bool = True
    cache_on_request: tuple[str, ...] = ()  # how the names start of models that a router caches only when asked to
    encrypted_reasoning: bool = True
    reasoning_summary: bool = True


@frozen(kw_only=True)
class Preset:
    base_url: str
    key_variable: str | None
    format: str = "chat"
    dialect: Dialect = Dialect()
    window: int | None = None  # a better guess than the fallback, for a model that nothing else knows
    hosted: bool = True  # so that a hosted model of the same name hints at its window and price

    def is_at(self, url: str) -> bool:
        return url.strip().rstrip("/").removesuffix("/v1") == self.base_url.removesuffix("/v1")


_OPENAI = "https://api.openai.com/v1"

PRESETS = {
    "openai": Preset(base_url=_OPENAI, key_variable="OPENAI_API_KEY"),  # for compatible servers: see `preset_of`
    "openai-responses": Preset(
        base_url=_OPENAI,
        key_variable="OPENAI_API_KEY",
        format="responses",
        dialect=Dialect(call_id=".{1,64}"),
        window=128_000,
    ),
    "anthropic": Preset(
        base_url="https://api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        format="anthropic",
        dialect=Dialect(call_id="[a-zA-Z0-9_-]+"),
        window=200_000,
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
        dialect=Dialect(cache_on_request=("anthropic/", "~anthropic/")),
    ),
    "groq": Preset(base_url="https://api.groq.com/openai/v1", key_variable="GROQ_API_KEY"),
    "mistral": Preset(
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        dialect=Dialect(usage_option=False, call_id="[a-zA-Z0-9]{9}", user_after_tool=False),
    ),
    "ollama": Preset(base_url="http://localhost:11434/v1", key_variable=None, hosted=False),
}
