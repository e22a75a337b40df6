"""Providers' error responses, read as faults. Each vendor has its own wording, and the status alone does not tell."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from attrs import evolve

from quintet_actors.ports.model import Overflow

from .faults import DroppablePart, Fault, FaultKind
from .presets import Dialect

# Patterns read no more of a refusal than this, since some servers echo the whole request.
MAX_READ = 4000


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_QUOTA = _any(
    "insufficient.(quota|balance|credits|funds)",
    "credit balance is too low|billing.(error|hard.limit|not.active)|arrearage",
    "exceeded your current quota|spend(ing)?.limit|specified (workspace )?API usage limits",
)
# Gemini and Qwen word a limit per minute as OpenAI words an empty account.
_PER_MINUTE = _any("PerMinute|retryDelay|please retry in|#token-limit")
_RATE_LIMIT = _any("rate.?limit|too.many.requests|resource.exhausted|throttl")
_SLOW_DOWN = _any("slow.?down")
_TOO_MANY_BYTES = _any("request_too_large|maximum allowed number of bytes|payload size exceeds|entity too large")
_AFFORDABLE = _any(r"can only afford (\d+)")
_OVERFLOW = _any(
    "context.(length|window|size).exceeded|exceed.context.size|request_too_large|request too large",
    "(prompt|input) (is )?too (long|large)|maximum (context|prompt) length|token limit exceeded",
    "context window exceeds|(input tokens|prompt token count of \\d+) exceed|prompt exceeds max",
    r"exceed\w* .{0,40}(context(?! (deadline|cancel))|token limit|maximum number of tokens)",  # not Go's timeouts
    "reduce the length of the messages|range of input length|greater than the context length",
    r"longer than the model's context length|tokens \+ `max_new_tokens` must be",
    r"when context (the )?overflows|n_keep.{0,12} >= n_ctx|reached context length of|payload size exceeds",
)
_KEY = _any(
    "api.key.(not.valid|invalid)|(invalid|incorrect).(x-)?api.key|authentication.error",
    "security token .{0,40}(invalid|expired)",
)
_BAD_REQUEST = _any(
    "invalid.(request|prompt|argument)|permission.error|not.found|filter|policy|residency|image|validationException"
)
# The model wrote a call that the server could not parse. Another sample will differ.
_BAD_SAMPLE = _any("tool_use_failed|output_parse_failed")
_NEEDS_RESPONSES = _any("(use|only supported in) /?v1/responses")
_STALE_OPAQUE = _any(
    "invalid.{0,12}signature|signature.{0,20}(invalid|not valid)|corrupted thought signature",
    "invalid.encrypted.content|thinking.{0,40}cannot be modified|bound to a different conversation",
    "without its required following item",
)

_WINDOW = _any(
    r"n_ctx\W+(\d+)|context length of (?:only )?(\d+)",
    r"maximum (?:context|prompt) length (?:is|of) (?:only )?(\d+)",
    r"> (\d+) maximum|\+ \d+ > (\d+)|(\d+) maximum context length",
    r"(?:tokens allowed|context size|context length) \((\d+)",
    r"`max_new_tokens` must be <= (\d+)",
    r"input length should be \[1, (\d+)|limit:? (?:of )?(\d+)\b(?! \+)",
)
_SIZE = _any(
    r"n_prompt_tokens\W+(\d+)|n_keep\W+(\d+)|keep the first (\d+)",
    r"(\d+) (?:in the messages|of text input|input tokens|tokens > )|(\d+) \+ \d+ >",
    r"(?:resulted in|contains|token count \(|request \()\s?(\d+)",
)
_OUTPUT_LIMIT = _any(
    r"max_\w*tokens.{0,80}?(?:> |at most |less than or equal to `?|\[1, |<= ?)(\d+)",
    r"maxOutputTokens.{0,80}?to (\d+)",
)
_WAIT_IN_TEXT = _any(r"(?:try again in|retry in|retryDelay\W+)\s?(?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?)(m?s))?")

# The wording of a refusal, and the change of dialect that avoids it.
_DIALECT_CHANGES: tuple[tuple[re.Pattern[str], dict[str, Any]], ...] = (
    (_any("use .?max_completion_tokens"), {"limit_field": "max_completion_tokens"}),
    (_any("stream_options|include_usage"), {"usage_option": False}),
    (_any("role .user. after role .tool."), {"user_after_tool": False}),
    (_any("tool call id was .* length of 9"), {"call_id": "[a-zA-Z0-9]{9}"}),
    (_any("reasoning_content.{0,60}(missing|must be passed)|missing .?reasoning_content"), {"needs_reasoning": True}),
    (_any("missing a .?thought_signature"), {"needs_signature": True}),
    (
        _any("adaptive.{0,40}not (supported|match)|not support the effort|output_config: extra"),
        {"adaptive_thinking": False},
    ),
    (_any(r"between_tools\W+instead of|use\W+thinking\.type\.between_tools"), {"thinking_off": "between_tools"}),
    (_any(r"thinking\.type\.(disabled|between_tools)\W+is not supported(?!.*between_tools)"), {"thinking_off": ""}),
    (_any(r"thinking\.\w+\.display"), {"thinking_display": False}),
    (_any("prompt_cache_key"), {"cache_key": False}),
    (_any("cache_control"), {"cache_marks": False}),
    (_any("encrypted content is not supported"), {"encrypted_reasoning": False}),
    (_any(r"reasoning\.summary|reasoning summaries"), {"reasoning_summary": False}),
)
_NO_IMAGES = _any(
    "(image|vision|multi.?modal).{0,60}(not |un|only )supported",
    "(not|n't|that) support.{0,30}(image|vision|multi.?modal)",
    "unknown variant .image_url|not a multi.?modal model|content.{0,3} must be a string",
)
_BAD_IMAGE = _any(
    "(could not|unable to|failed to) (process|load|decode).{0,10} image|(invalid|unsupported).image",
    r"image.{0,60}(exceed|too large|not valid|does not (match|represent))|too many images",
)


def from_response(status: int, headers: Mapping[bytes, bytes], body: bytes) -> Fault:
    text = body.decode(errors="replace")
    try:
        fault = from_error(json.loads(text), status)
    except (ValueError, RecursionError):
        fault = from_error(re.sub(r"<[^<>]*>", " ", text[:MAX_READ]), status)
    if (wait := _retry_after(headers)) is not None:
        fault.retry_after = wait
    return fault


def from_error(error: Any, status: int | None = None) -> Fault:
    """The fault that a JSON error stands for. Inside a stream it has no status, though its code may stand for one."""
    detail = (error if isinstance(error, str) else json.dumps(error, ensure_ascii=False))[:MAX_READ]
    code = status or _number(re.search(r'"(?:code|status|status_code)": "?([45]\d\d)\b', detail))
    words = _message_of(error) or detail
    message = f"HTTP {status}: {words}".rstrip(": ") if status else words
    return Fault(_kind(code, detail), message, detail=detail, status=code, retry_after=_wait_in_text(detail))


def _kind(status: int | None, detail: str) -> FaultKind:
    if _BAD_SAMPLE.search(detail):  # First, because it quotes the model, which may have written anything.
        return FaultKind.TRANSIENT
    if status == 402 or (_QUOTA.search(detail) and ("PerDay" in detail or not _PER_MINUTE.search(detail))):
        return FaultKind.QUOTA
    if status == 401 or _KEY.search(detail):
        return FaultKind.KEY
    # A request that is larger than a whole minute's allowance will never pass, but a smaller one will.
    if status == 413 or (_OVERFLOW.search(detail) and (status != 429 or "too large" in detail)):
        return FaultKind.OVERFLOW
    if (
        status == 429
        or (status is None and _RATE_LIMIT.search(detail))
        or (status == 503 and _SLOW_DOWN.search(detail))
    ):
        return FaultKind.RATE_LIMIT
    if status in (408, 409, 498, 499) or (status or 0) >= 500:
        return FaultKind.TRANSIENT
    if status in (301, 302, 307, 308, 404, 405) and not _NO_IMAGES.search(detail):
        return FaultKind.MISSING
    return FaultKind.REFUSED if status or _BAD_REQUEST.search(detail) else FaultKind.TRANSIENT


def _message_of(error: Any) -> str:
    """The sentence for people, wherever this vendor nests it."""
    while error and isinstance(error, list | dict):
        if isinstance(error, list):
            error = error[0]
        elif isinstance(error.get("metadata"), dict) and error["metadata"].get("raw"):
            return f"{error.get('message')}: {error['metadata']['raw']}"  # a router, quoting the real provider
        else:
            keys = ("message", "error", "detail")
            error = next((error[key] for key in keys if error.get(key)), None)
    return error if isinstance(error, str) else ""


def _number(match: re.Match[str] | None) -> int | None:
    return int(match[match.lastindex or 0][:12]) if match else None


def _retry_after(headers: Mapping[bytes, bytes]) -> float | None:
    for name, unit in (b"retry-after-ms", 0.001), (b"retry-after", 1):
        value = headers.get(name, b"").decode("latin-1")
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return float(value) * unit
        if (date := parsedate_tz(value)) and date[0] < 9999:
            return max(0, mktime_tz(date) - time.time())
    return None


def _wait_in_text(detail: str) -> float | None:
    found = _WAIT_IN_TEXT.search(detail)
    if not found or not found.lastindex:
        return None
    hours, minutes, seconds = (float(part or 0) for part in found.group(1, 2, 3))
    return hours * 3600 + minutes * 60 + (seconds / 1000 if found[4] == "ms" else seconds)


def overflow(fault: Fault, message: str) -> Overflow:
    detail = re.sub(r"(?<=\d),(?=\d{3})", "", fault.detail)
    window, size = _number(_WINDOW.search(detail)), _number(_SIZE.search(detail))
    # Groq answers with 413 when a request has more tokens than a minute allows.
    in_bytes = "token" not in detail and (fault.status == 413 or bool(_TOO_MANY_BYTES.search(detail)))
    return Overflow(message=message, window=None if in_bytes else window, size=size, in_bytes=in_bytes)


def affordable_output(fault: Fault) -> int | None:
    """The output limit that the credit still covers, where a router checks the whole limit in advance."""
    return _number(_AFFORDABLE.search(fault.detail)) if fault.kind is FaultKind.QUOTA else None


def adapt_dialect(dialect: Dialect, fault: Fault, asked: int) -> Dialect:
    """The dialect that avoids this refusal of a request for `asked` output tokens; the same one if none does."""
    if fault.kind not in (FaultKind.REFUSED, FaultKind.TRANSIENT):
        return dialect
    if _NO_IMAGES.search(fault.detail):  # llama.cpp says so with status 500
        return evolve(dialect, images=False)
    if fault.kind is FaultKind.TRANSIENT:
        return dialect
    if 0 < (limit := _number(_OUTPUT_LIMIT.search(fault.detail)) or 0) < asked:
        return evolve(dialect, output_limit=limit - ("exclusive" in fault.detail))
    changed = (evolve(dialect, **change) for pattern, change in _DIALECT_CHANGES if pattern.search(fault.detail))
    return next((each for each in changed if each != dialect), dialect)


def rejected_part(fault: Fault) -> DroppablePart | None:
    """The part of the transcript that the server rejects, and would reject again on every later turn."""
    if fault.kind is not FaultKind.REFUSED:
        return None
    if _STALE_OPAQUE.search(fault.detail):
        return DroppablePart.OPAQUE
    return DroppablePart.IMAGES if _BAD_IMAGE.search(fault.detail) else None


def advice(fault: Fault) -> str:
    """A sentence to add where the server's own advice cannot be followed as it stands."""
    wrong_format = fault.kind in (FaultKind.REFUSED, FaultKind.MISSING) and _NEEDS_RESPONSES.search(fault.detail)
    return " For that, name the model openai-responses:NAME." if wrong_format else ""
