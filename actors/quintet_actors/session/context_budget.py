"""Keeping the next prompt inside the context window, by compaction if need be."""

from attrs import evolve

from ..events import BudgetChecked, CompactApplied, EstimationDegraded
from ..messages import CallModel, Compact, Compacted
from ..ports import Ports
from ..ports.model import Overflow
from ..state.ledger import Entry, Estimate
from ..state.result import StopReason
from . import budget, notes, window
from .inbox import SessionInbox
from .run_state import RunState


class ContextBudget:
    def __init__(self, record: RunState, desk: SessionInbox, ports: Ports) -> None:
        self._record, self._desk, self._ports = record, desk, ports
        self._ratio, self._safety = 1.0, window.SAFETY

    async def next_call(self) -> CallModel | None:
        """The next model call, or None if a reason to stop came up."""
        record, desk = self._record, self._desk
        estimate, fit = self._measure()
        if not fit.fits:
            if not await self.compact("auto"):
                return None
            estimate, fit = self._measure()
        usage, turns = record.state.usage, budget.max_turns(record.state.terms)
        record.emit(
            BudgetChecked(
                usage=usage,
                seconds=desk.clock.seconds,
                max_turns=turns,
                estimate=estimate,
                prompt_tokens=fit.tokens,
                context_window=fit.window,
            )
        )
        if not (fit.fits or fit.guessed):
            self._give_up(
                f"The prompt needs about {fit.tokens:,} tokens and the window holds {fit.window:,}, reply included."
            )
            return None
        prompt = self._ports.context.compose(record.messages, record.epoch, fit.reserve)
        return CallModel(prompt=prompt, estimate=estimate.total)

    def learn(self, entry: Entry) -> None:
        """Correct later estimates by what the provider counted."""
        if entry.error_ratio is None:
            return
        self._ratio = window.ratio_of(entry.reconciled.input, entry.estimated.input)
        calibration = self._ports.calibration
        calibration.record(entry.error_ratio)
        if self._safety == window.SAFETY and (error := calibration.mean_error) > window.DEGRADED_ERROR:
            self._safety = window.DEGRADED_SAFETY
            self._record.emit(EstimationDegraded(model=self._ports.model.name, mean_error=error, factor=self._safety))

    async def overflowed(self, overflow: Overflow) -> None:
        state, (estimate, fit) = self._record.state, self._measure()
        if state.window.overflows >= state.terms.policy.reactive_compactions:
            return self._give_up(f"The provider refuses the prompt as too long: {overflow.message}")
        self._record.update(window=window.after_overflow(state.window, fit, overflow))
        if overflow.size:
            self._ratio = window.ratio_of(overflow.size, estimate.total)
        await self.compact("reactive")
        return None

    async def compact(self, trigger: str) -> bool:
        """False if it was cancelled."""
        record, (estimate, fit) = self._record, self._measure()
        state = record.state
        request = Compact(
            messages=record.messages,
            recap=notes.recap(state.work),
            room=min(fit.room, int(estimate.total * window.RETREAT)) if trigger == "reactive" else fit.room,
            may_summarize=trigger == "manual" or state.window.summaries < state.terms.policy.auto_compactions,
            thorough=trigger == "manual",
        )
        reply: Compacted | None = await self._desk.request("provider", request)
        if reply is None:
            return False
        record.update(window=evolve(state.window, summaries=state.window.summaries + reply.summaries))
        if methods := reply.compaction.methods:
            record.replace(reply.compaction.messages)
            after = self._measure()[1].tokens
            record.emit(CompactApplied(trigger=trigger, methods=methods, tokens_before=fit.tokens, tokens_after=after))
        return True

    def _measure(self) -> tuple[Estimate, window.Fit]:
        record = self._record
        estimate = self._ports.context.estimate(record.messages, record.epoch)
        return estimate, window.measure(record.state, self._ports.capabilities, estimate, self._ratio * self._safety)

    def _give_up(self, why: str) -> None:
        self._desk.signals[StopReason.BUDGET_ESTIMATED_PROMPT] = f"{why} Shorten the task, or raise --context-window."
