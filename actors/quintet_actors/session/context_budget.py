"""The model that a run calls, and keeping the next prompt inside its window, by compaction if need be."""

from attrs import evolve

from ..events import BudgetChecked, CompactApplied, EstimationDegraded, Notice
from ..messages import CallModel, Compact, Compacted, Replied
from ..ports import OpenModel, Ports
from ..ports.context import Compaction, Opening
from ..ports.model import Overflow
from ..state.checkpoint import Window
from ..state.ledger import Estimate
from ..state.result import StopReason
from ..state.transcript import without_opaque
from . import notes, window
from .inbox import SessionInbox
from .run_state import RunState


class ContextBudget:
    def __init__(self, run: RunState, inbox: SessionInbox, ports: Ports, opening: Opening) -> None:
        self._prompts = ports.context.prompt_builder(opening)
        self._run, self._inbox, self._environment, self._models = run, inbox, ports.environment, ports.models
        self._ratio, self._safety, self._advice = 1.0, window.SAFETY, ""

    @property
    def _model(self) -> OpenModel:
        return self._models[self._run.state.work.model]

    async def next_call(self) -> CallModel | None:
        """The next model call, or None if a reason to stop came up or the model changed."""
        run = self._run
        estimate, fit = self._measure()
        if estimate.total > fit.aim:
            if not await self._make_room("auto", fit.aim):
                return None
            estimate, fit = self._measure()
        usage, turns = run.state.usage, run.state.terms.max_turns
        run.emit(
            BudgetChecked(
                usage=usage,
                seconds=run.clock.seconds,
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
        prompt = self._prompts.compose(run.messages, run.epoch, fit.reserve, run.session_id)
        return CallModel(prompt=prompt, estimate=estimate.total, model=run.state.work.model)

    def learn(self, reply: Replied) -> None:
        """Take in what the provider showed of its window, and correct later estimates by what it counted."""
        run, entry, shown = self._run, reply.entry, reply.completion.window
        if reply.completion.opaque_rejected:
            run.replace(without_opaque(run.messages))
        if shown and shown != run.state.window.shown:
            run.update(window=evolve(run.state.window, shown=shown, exact=True))
        if entry.error_ratio is None:
            return
        self._ratio = window.ratio_of(entry.reconciled.input, entry.estimated.input)
        calibration = self._model.calibration
        calibration.record(entry.error_ratio)
        if self._safety == window.SAFETY and (error := calibration.mean_error) > window.DEGRADED_ERROR:
            self._safety = window.DEGRADED_SAFETY
            run.emit(EstimationDegraded(model=self._model.port.name, mean_error=error, factor=self._safety))

    def failed(self, why: str) -> None:
        """Go on with the next model, or stop, since the provider has failed for good."""
        if not self._fall_back(why):
            self._inbox.signals.setdefault(StopReason.FATAL_ERROR, why)

    def _fall_back(self, why: str) -> bool:
        run, state, failed = self._run, self._run.state, self._model.port.name
        if (model := state.work.model + 1) == len(self._models):
            return False
        run.update(work=evolve(state.work, model=model), window=Window(summaries=state.window.summaries))
        self._ratio, self._safety, self._advice = 1.0, window.SAFETY, ""
        run.emit(Notice(message=f"Switched from {failed} to the fallback model {self._model.port.name}. {why}"))
        return True

    async def overflowed(self, overflow: Overflow) -> None:
        run, state, (estimate, fit) = self._run, self._run.state, self._measure()
        if overflow.in_bytes and (lighter := window.without_old_images(run.messages)) != run.messages:
            return self._apply("reactive", Compaction(messages=lighter, methods=("images",)))
        if overflow.advice and not self._advice:
            self._advice = overflow.advice
            run.emit(Notice(message=f"{overflow.message} {overflow.advice}"))
        if state.window.overflows >= state.terms.policy.reactive_compactions:
            return self._give_up(f"The provider refuses the prompt as too long: {overflow.message}")
        run.update(window=window.after_overflow(state.window, fit, overflow))
        if overflow.size:
            self._ratio = window.ratio_of(overflow.size, estimate.total)
        await self._make_room("reactive", min(self._measure()[1].aim, int(estimate.total * window.RETREAT)))
        return None

    async def compact_now(self, hint: str) -> None:
        """Compact because the user asks. Nothing forces it, so without a summary nothing changes."""
        while reply := await self._request(self._measure()[1].aim, manual=True, hint=hint):
            if reply.summary != "":
                return self._apply("manual", reply.compaction, reply.summary)
            if not (reply.failure and self._fall_back(reply.failure)):
                self._inbox.signals[StopReason.FATAL_ERROR] = f"{notes.NOT_COMPACTED} {reply.failure}".rstrip()
                break
        return None

    async def _make_room(self, trigger: str, room: int) -> bool:
        """Compact the transcript. False if that was cancelled, or a fallback model with its own window took over."""
        run, reply = self._run, await self._request(room)
        if reply is None or (reply.failure and self._fall_back(reply.failure)):
            return False
        if reply.summary is not None:
            run.update(window=evolve(run.state.window, summaries=run.state.window.summaries + 1))
        if reply.summary != "" or trigger == "reactive" or not self._measure()[1].fits:  # a price is no reason to drop
            self._apply(trigger, reply.compaction, reply.summary)
        return True

    async def _request(self, room: int, *, manual: bool = False, hint: str = "") -> Compacted | None:
        state = self._run.state
        request = Compact(
            messages=self._run.messages,
            recap=notes.recap(state.work, self._environment.commands.jobs if self._environment else ()),
            room=room,
            fixed_tokens=self._prompts.fixed_tokens,
            may_summarize=manual or state.window.summaries < state.terms.policy.auto_compactions,
            thorough=manual,
            hint=hint,
            model=state.work.model,
        )
        return await self._inbox.request(request)

    def _apply(self, trigger: str, compaction: Compaction, summary: str | None = None) -> None:
        if methods := compaction.methods:
            before = self._measure()[1].tokens
            self._run.replace(without_opaque(compaction.messages, only_bound=True))
            applied = CompactApplied(
                trigger=trigger,
                methods=methods,
                tokens_before=before,
                tokens_after=self._measure()[1].tokens,
                summary=summary if summary and "summary" in methods else "",
            )
            self._run.emit(applied)

    def _measure(self) -> tuple[Estimate, window.Fit]:
        run = self._run
        estimate = self._prompts.estimate(run.messages, run.epoch)
        return estimate, window.measure(run.state, self._model.capabilities, estimate, self._ratio * self._safety)

    def _give_up(self, why: str) -> None:
        self._inbox.signals[StopReason.BUDGET_ESTIMATED_PROMPT] = f"{why} {self._advice}".rstrip()
