"""The ProgressActor scores the evidence of each turn. It never produces evidence."""

import trio

from ..events import CompactApplied, ProgressEvaluated
from ..messages import Done, Envelope, Score, Scored, Start
from ..session_link import SessionLink
from ..state.evidence import Evidence, EvidenceKind
from .score import Cycles, Streak, advance, follow, stops, warnings


class ProgressActor:
    name = "progress"

    def __init__(self, start: Start, link: SessionLink) -> None:
        self._policy, self._history, self._link = start.checkpoint.terms.policy, start.history, link
        self._seen: dict[EvidenceKind, set[str]] = {}
        self._streak, self._cycles = Streak(), Cycles()

    async def run(self, inbox: trio.MemoryReceiveChannel[Envelope[Score]]) -> None:
        for payload in self._history:
            if isinstance(payload, ProgressEvaluated):
                self._add(payload.evidence, payload.signature)
            elif isinstance(payload, CompactApplied):
                self._cycles = Cycles()
        await self._link.serve(inbox, self._score)

    async def _score(self, turn: Score, scope: trio.CancelScope) -> Done:
        if turn.compacted:
            self._cycles = Cycles()  # the model can no longer see what it would be repeating
        idle_before, repeats_before = self._streak.idle, self._cycles.repeats
        self._add(turn.evidence, turn.signature)
        streak, repeats = self._streak, self._cycles.repeats
        evaluation = ProgressEvaluated(
            evidence=turn.evidence,
            signature=turn.signature,
            score=streak.score,
            streak=streak.idle,
            explored=streak.explored,
            repeats=repeats,
        )
        scored = Scored(
            evaluation=evaluation,
            warnings=warnings(self._policy, (idle_before, streak.idle), (repeats_before, repeats)),
            stops=stops(self._policy, streak.idle, repeats),
        )
        return turn.done(scored)

    def _add(self, evidence: tuple[Evidence, ...], signature: str) -> None:
        new = set()
        for record in evidence:
            if record.key not in (keys := self._seen.setdefault(record.kind, set())):
                keys.add(record.key)
                new.add(record.kind)
        self._streak = advance(self._streak, new, self._policy.exploration_window)
        self._cycles = follow(self._cycles, signature)
