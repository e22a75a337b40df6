"""What a run of the suite found, and how that stands against the targets."""

from statistics import median

from attrs import Factory, define, frozen

from .job import Figures
from .workloads import BARE, PEERS, QUINTET, RATE, Workload

# A peer that is this many times worse than the best one cannot catch up, and would take most of the suite's time.
HOPELESS = 2
_PEERS = {peer.name for peer in PEERS}


@define
class Race:
    """One workload's trials, by contestant, in the order of the rounds. A void trial ends a contestant's race."""

    workload: Workload
    trials: dict[str, list[Figures]] = Factory(dict)
    void: dict[str, str] = Factory(dict)

    def values(self, name: str) -> list[float]:
        return [trial["value"] for trial in self.trials[name]]

    def median(self, name: str) -> float:
        return median(self.values(name))

    def ranking(self) -> list[str]:
        return sorted(self.trials, key=self.median, reverse=self.workload.unit == RATE)

    def best_peer(self) -> str | None:
        return next((name for name in self.ranking() if name in _PEERS), None)

    def lead(self, name: str | None, other: str | None) -> float | None:
        """How many times better one is than the other: the median of the ratios within each round."""
        if name not in self.trials or other not in self.trials:
            return None
        ratios = [mine / theirs for mine, theirs in zip(self.values(name), self.values(other), strict=False)]
        return median(ratios) if self.workload.unit == RATE else 1 / median(ratios)

    def is_out(self, name: str) -> bool:
        return name in self.void or (name in _PEERS and (self.lead(self.best_peer(), name) or 0) > HOPELESS)

    def verdicts(self) -> list[str]:
        """A sentence for each of the workload's targets."""
        workload, found = self.workload, []
        if workload.times_peer:
            found.append(self._against(self.best_peer(), workload.times_peer, "the best peer"))
        if workload.times_bare:
            found.append(self._against(BARE.name, workload.times_bare, "the bare loop"))
        if workload.bound:
            found.append(self._within(workload.bound))
        return found

    def _against(self, other: str | None, times: float, who: str) -> str:
        lead = self.lead(QUINTET.name, other)
        return _verdict(f"{times:g}x {who}", None if lead is None else lead >= times)

    def _within(self, bound: float) -> str:
        value = self.median(QUINTET.name) if QUINTET.name in self.trials else None
        if self.workload.unit == RATE:
            return _verdict(f"at least {bound:,g}", None if value is None else value >= bound)
        return _verdict(f"at most {bound:,g}", None if value is None else value <= bound)


def _verdict(target: str, met: bool | None) -> str:
    return f"Target, {target}: {'not measured' if met is None else 'met' if met else 'NOT met'}."


@frozen
class Results:
    date: str
    machine: str
    versions: dict[str, str]
    races: list[Race]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
