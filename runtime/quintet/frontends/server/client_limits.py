"""From a client's terms to a run's options. A client may tighten the server's limits, and never widen them."""

from typing import Any, Literal, cast

import attrs
from attrs import frozen
from msgspec.structs import asdict

import quintet
from quintet import PROFILES, Budget, Policy

from .bodies import CheckLike, CheckSpec, RunTerms
from .errors import Refusal

_ROPE = ("exploration_window", "no_progress_limit", "repeats", "repair_rounds", "turns")
_GUARDS = ("only_finish_claims", "plan_first", "ask_first")


@frozen(kw_only=True)
class Ceiling:
    """`profile` and `budget` are the server's own, laid over the host's config as a caller's options would be."""

    config: quintet.Config
    profile: str | Policy | None
    budget: Budget | None

    @property
    def policy(self) -> Policy:
        profile = self.profile or self.config.profile or "balanced"
        return profile if isinstance(profile, Policy) else _named(profile)

    @property
    def profiles(self) -> list[str]:
        return [name for name, policy in PROFILES.items() if _within(policy, self.policy)]

    @property
    def limits(self) -> Budget:
        return Budget(**{"max_turns": self.policy.turns} | _set(self.config.budget) | _set(self.budget))

    def options(self, terms: RunTerms, *, resuming: bool) -> quintet.RunOptions:
        """What a resume leaves out stays as the run had it."""
        options = {name: getattr(terms, name) for name in RunTerms.__struct_fields__} | {
            "checks": [_check(each) for each in terms.checks or ()],
            "verifiers": {step: _step(step, each) for step, each in (terms.verifiers or {}).items()},
            "confine_checks": True,
            "profile": self._profile(terms.profile) or (None if resuming else self.profile),
            "budget": Budget(**_set(None if resuming else self.budget) | self._budget(terms)),
        }
        return cast(quintet.RunOptions, options)

    def _profile(self, name: str | None) -> str | None:
        if name and not _within(_named(name), self.policy):
            allowed = ", ".join(self.profiles) or "none"
            raise Refusal("forbidden", f"The profile {name!r} is wider than this server's. It allows: {allowed}.")
        return name

    def _budget(self, terms: RunTerms) -> dict[str, Any]:
        wanted, most = _set(Budget(**asdict(terms.budget)) if terms.budget else None), _set(self.limits)
        for name, limit in wanted.items():
            if limit > most.get(name, limit):
                raise Refusal("forbidden", f"budget.{name} may be at most {most[name]} on this server.")
        return wanted


def _named(name: str) -> Policy:
    if not (policy := PROFILES.get(name.strip().lower())):
        raise quintet.ConfigError(f"Unknown profile {name!r}. Use one of: {', '.join(PROFILES)}.")
    return policy


def _within(policy: Policy, most: Policy) -> bool:
    shorter = all(getattr(policy, name) <= getattr(most, name) for name in _ROPE)
    return shorter and all(getattr(policy, name) >= getattr(most, name) for name in _GUARDS)


def _set(budget: Budget | None) -> dict[str, Any]:
    return {name: limit for name, limit in attrs.asdict(budget or Budget()).items() if limit is not None}


def _check(check: CheckLike) -> quintet.Check:
    return quintet.Check(**asdict(check)) if isinstance(check, CheckSpec) else quintet.Check(check)


def _step(step: str, check: CheckLike | bool) -> quintet.Check | Literal[False]:
    if check is True:
        raise Refusal("invalid", f"verifiers.{step} is a command, or false if the project has none.")
    return False if check is False else _check(check)
