"""Keeping the next prompt inside the context window, by compaction if need be."""

from attrs import evolve

from ..events import BudgetChecked, CompactApplied, EstimationDegraded
from ..messages import CallModel, Compact
from ..ports import Ports
from ..ports.context import Opening
from ..ports.model import Overflow
from ..state.ledger import Entry, Estimate
from ..state.result import StopReason
from . import notes, window
from .inbox import SessionInbox
from .run_state import RunState


class ContextBudget:
    def __init__(self, run: RunState, inbox: SessionInbox, ports: Ports, opening: Opening) -> None:
        self._prompts = ports.context.prompt_builder(opening)
        self._run, self._inbox, self._ports = run, inbox, ports
        self._ratio, self._safety = 1.0, window.SAFETY

    async def next_call(self) -> CallModel | None:
        """The next model call, or None if a reason to stop came up."""
        run, inbox = self._run, self._inbox
        estimate, fit = self._measure()
        if not fit.fits:
            if not await self.compact("auto"):
                return None
            estimate, fit = self._measure()
        usage, turns = run.state.usage, run.state.terms.max_turns
        run.emit(
            BudgetChecked(
                usage=usage,
                seconds=inbox.clock.seconds,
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
        prompt = self._prompts.compose(run.messages, run.epoch, fit.reserve)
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
            self._run.emit(EstimationDegraded(model=self._ports.model.name, mean_error=error, factor=self._safety))

    async def overflowed(self, overflow: Overflow) -> None:
        state, (estimate, fit) = self._run.state, self._measure()
        if state.window.overflows >= state.terms.policy.reactive_compactions:
            return self._give_up(f"The provider refuses the prompt as too long: {overflow.message}")
        self._run.update(window=window.after_overflow(state.window, fit, overflow))
        if overflow.size:
            self._ratio = window.ratio_of(overflow.size, estimate.total)
        await self.compact("reactive")
        return None

    async def compact(self, trigger: str) -> bool:
        """False if it was cancelled."""
        run, (estimate, fit) = self._run, self._measure()
        state = run.state
        request = Compact(
            messages=run.messages,
            recap=notes.recap(state.work),
            room=min(fit.room, int(estimate.total * window.RETREAT)) if trigger == "reactive" else fit.room,
            fixed_tokens=self._prompts.fixed_tokens,
            may_summarize=trigger == "manual" or state.window.summaries < state.terms.policy.auto_compactions,
            thorough=trigger == "manual",
        )
        reply = await self._inbox.request(request)
        if reply is None:
            return False
        run.update(window=evolve(state.window, summaries=state.window.summaries + reply.summaries))
        if methods := reply.compaction.methods:
            run.replace(reply.compaction.messages)
            after = self._measure()[1].tokens
            run.emit(CompactApplied(trigger=trigger, methods=methods, tokens_before=fit.tokens, tokens_after=after))
        return True

    def _measure(self) -> tuple[Estimate, window.Fit]:
        run = self._run
        estimate = self._prompts.estimate(run.messages, run.epoch)
        return estimate, window.measure(run.state, self._ports.capabilities, estimate, self._ratio * self._safety)

    def _give_up(self, why: str) -> None:
        self._inbox.signals[StopReason.BUDGET_ESTIMATED_PROMPT] = why
