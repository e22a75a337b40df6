"""From a client's request to a run's options. A client may tighten the server's limits, and never widen them."""

from typing import Literal, cast

from attrs import frozen
from msgspec.structs import asdict

import quintet
from quintet import PROFILES, Budget, Policy

from .bodies import CheckBody, CheckSpec, RunBody
from .errors import Refusal

_LIMIT_FIELDS = ("exploration_window", "no_progress_limit", "repeats", "repair_rounds", "turns")
_GUARD_FIELDS = ("only_finish_claims", "plan_first", "ask_first")


@frozen(kw_only=True)
class ClientLimits:
    """The most that a client may ask for: the server's `profile` and `budget`, laid over the host's config."""

    config: quintet.Config
    profile: str | Policy | None
    budget: Budget

    @property
    def policy(self) -> Policy:
        profile = self.profile or self.config.profile or "balanced"
        return profile if isinstance(profile, Policy) else _named(profile)

    @property
    def profiles(self) -> list[str]:
        return [name for name, policy in PROFILES.items() if _within(policy, self.policy)]

    @property
    def limits(self) -> Budget:
        return Budget(max_turns=self.policy.turns) | self.config.budget | self.budget

    def options(self, body: RunBody, *, resuming: bool) -> quintet.RunOptions:
        """The run options for a request. What a resume leaves out stays as the run had it."""
        options = {name: getattr(body, name) for name in RunBody.__struct_fields__} | {
            "checks": [_check(each) for each in body.checks or ()],
            "suite": _check(body.suite) if body.suite else None,
            "verifiers": {step: _step(step, each) for step, each in (body.verifiers or {}).items()},
            "confine_checks": True,
            "profile": self._profile(body.profile) or (None if resuming else self.profile),
            "budget": (Budget() if resuming else self.budget) | self._budget(body),
        }
        return cast(quintet.RunOptions, options)

    def _profile(self, name: str | None) -> str | None:
        if name and not _within(_named(name), self.policy):
            allowed = ", ".join(self.profiles) or "none"
            raise Refusal("forbidden", f"The profile {name!r} is wider than this server's. It allows: {allowed}.")
        return name

    def _budget(self, body: RunBody) -> Budget:
        wanted = asdict(body.budget) if body.budget else {}
        for name, limit in wanted.items():
            if limit and (most := getattr(self.limits, name)) and limit > most:
                raise Refusal("forbidden", f"budget.{name} may be at most {most} on this server.")
        return Budget(**wanted)


def _named(name: str) -> Policy:
    if not (policy := PROFILES.get(name.strip().lower())):
        raise quintet.ConfigError(f"Unknown profile {name!r}. Use one of: {', '.join(PROFILES)}.")
    return policy


def _within(policy: Policy, most: Policy) -> bool:
    shorter = all(getattr(policy, name) <= getattr(most, name) for name in _LIMIT_FIELDS)
    return shorter and all(getattr(policy, name) >= getattr(most, name) for name in _GUARD_FIELDS)


def _check(check: CheckBody) -> quintet.Check:
    return quintet.Check(**asdict(check)) if isinstance(check, CheckSpec) else quintet.Check(check)


def _step(step: str, check: CheckBody | bool) -> quintet.Check | Literal[False]:
    if check is True:
        raise Refusal("invalid", f"verifiers.{step} is a command, or false if the project has none.")
    return False if check is False else _check(check)
