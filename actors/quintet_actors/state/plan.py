"""The model's plan, and the checks that it takes upon itself."""

from attrs import frozen

from .checks import Command, Kind


@frozen(kw_only=True)
class PlanCheck:
    """A check that a plan names."""

    kind: Kind
    target: str = ""
    contains: tuple[str, ...] = ()
    command: Command | None = None

    def __str__(self) -> str:
        tokens = f" contains {list(self.contains)}" if self.contains else ""
        return f"{self.kind} {self.target}{tokens}".strip()


@frozen(kw_only=True)
class Plan:
    goal: str
    steps: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    verify: tuple[PlanCheck, ...] = ()
    approved: bool = False
