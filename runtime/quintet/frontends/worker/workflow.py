"""All that Temporal knows of a run: its ids, and in the end its stop reason."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig

from quintet import ConfigError

QUEUE, DRIVE, INTERRUPT = "quintet", "quintet.drive", "quintet.interrupt"
# A worker that is silent for so long loses its activities. Its sessions follow when the store's lease lapses.
SILENCE = timedelta(seconds=10)
# Temporal needs some bound on an attempt. The run's own budgets are the real one.
_LONGEST = timedelta(days=365)
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=10))
CONNECT_SECONDS = 10
# A run that waits for a person stays parked in its worker, which an answer wakes, but gives up its activity.
# The workflow looks in at most this far apart: to see its end, or to have another worker take over from a dead one.
WAITING, LOOK_SECONDS = "waiting", 30


@dataclass(frozen=True)
class RunJob:
    session_id: str
    run_id: str
    after: int


@workflow.defn(name="quintet.run", sandboxed=False)
class RunWorkflow:
    @workflow.run
    async def run(self, job: RunJob) -> str:
        pause = 1
        while True:
            driving = _drive(job)
            try:
                if (reason := await asyncio.shield(driving)) != WAITING:
                    return str(reason)
                await asyncio.sleep(pause)
            except asyncio.CancelledError:
                # A local activity needs no free place, and the store carries the interrupt to wherever the run is.
                await workflow.execute_local_activity(
                    INTERRUPT, job, start_to_close_timeout=SILENCE, retry_policy=_RETRY
                )
                while await driving == WAITING:
                    driving = _drive(job)
                raise
            pause = min(2 * pause, LOOK_SECONDS)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job)


def _drive(job: RunJob) -> "asyncio.Task[Any]":
    return workflow.start_activity(
        DRIVE, job, start_to_close_timeout=_LONGEST, heartbeat_timeout=SILENCE, retry_policy=_RETRY
    )


async def connect(address: str) -> Client:
    """The namespace, API key and TLS settings come from Temporal's own variables, such as TEMPORAL_NAMESPACE."""
    try:
        settings = ClientConfig.load_client_connect_config()
        settings["target_host"] = address
        return await asyncio.wait_for(Client.connect(**settings), CONNECT_SECONDS)
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise ConfigError(f"Cannot reach Temporal at {address}: {str(error) or 'it does not answer'}") from None
