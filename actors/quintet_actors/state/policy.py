"""The limits of a run. A runtime profile is one row of data."""

from typing import Annotated, Any

from attrs import Attribute, asdict, evolve, field, frozen

from ..errors import ConfigError


def positive(_: object, attribute: "Attribute[Any]", value: object) -> None:
    """An attrs validator for a limit, which may be left unset."""
    if value is not None and not (isinstance(value, int | float) and 0 < value < float("inf")):
        raise ConfigError(f"{attribute.name} must be a number above zero, not {value!r}.")


def _count(_: object, attribute: "Attribute[Any]", value: object) -> None:
    if not (isinstance(value, int) and value >= 0):
        raise ConfigError(f"{attribute.name} must be a whole number, zero or more, not {value!r}.")


@frozen(kw_only=True)
class Budget:
    """Totals over a run and its resumes. None sets no limit, and leaves turns and window to the profile and model."""

    max_turns: Annotated[int | None, "model calls", "N"] = field(default=None, validator=positive)
    max_seconds: Annotated[float | None, "wall time, less waits for a person", "SECONDS"] = field(
        default=None, validator=positive
    )
    max_tool_calls: Annotated[int | None, "tool calls", "N"] = field(default=None, validator=positive)
    max_tokens: Annotated[int | None, "input and output tokens", "N"] = field(default=None, validator=positive)
    max_cost: Annotated[float | None, "US dollars", "DOLLARS"] = field(default=None, validator=positive)
    context_window: Annotated[int | None, "the largest prompt (default: the model's own)", "TOKENS"] = field(
        default=None, validator=positive
    )

    def __or__(self, other: "Budget") -> "Budget":
        """The limits that `other` sets, and these for the rest."""
        return evolve(self, **asdict(other, filter=lambda _, limit: limit is not None))


@frozen(kw_only=True)
class Policy:
    """The limits on progress, repairs and compaction. The defaults are the `balanced` profile."""

    name: str = "balanced"
    # Wide on purpose: successful runs on real repositories read for dozens of steps before their first write.
    #: turns of exploration that are free after each business
    exploration_window: int = field(default=70, validator=_count)
    no_progress_limit: int = field(default=10, validator=positive)  # the streak that stops the run
    repeats: int = field(default=5, validator=positive)  # of a cycle, that stop the run; at least 2
    repair_rounds: int = field(default=3, validator=_count)  # rejected claims that go back to the model
    turns: int = field(default=250, validator=positive)  # unless the budget sets `max_turns`
    only_finish_claims: bool = False  # a reply with no call is never a claim
    plan_first: bool = False  # calls that may write are refused until there is a plan
    ask_first: bool = False  # edits and commands ask, unless a rule allows them
    auto_compactions: int = field(default=20, validator=_count)  # summaries in a run; then history is dropped
    reactive_compactions: int = field(default=3, validator=_count)  # after a provider refuses a prompt
    ask_seconds: float | None = field(default=None, validator=positive)  # after which an ask goes unanswered
    max_output_chars: int = field(default=30_000, validator=positive)  # of a tool's result


_STRICT = Policy(name="strict", exploration_window=3, no_progress_limit=5, repeats=3, repair_rounds=0, turns=50)
_SAFE = Policy(name="safe", exploration_window=50, no_progress_limit=8, repeats=4, repair_rounds=2, turns=120)
PROFILES = {
    policy.name: policy
    for policy in (
        evolve(_STRICT, only_finish_claims=True, plan_first=True),
        evolve(_SAFE, ask_first=True),
        Policy(),
        Policy(name="aggressive", exploration_window=250, no_progress_limit=20, repeats=6, repair_rounds=6, turns=1000),
    )
}
