import asyncio
import functools
import threading


def on_asyncio(test):
    """Run an async test under `asyncio.run`, and see that it leaves no host thread."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))
        assert not host_threads()

    return run


def host_threads():
    return [thread for thread in threading.enumerate() if thread.name == "quintet"]


class Stall:
    """An await that only cancellation ends, with slow clean-up."""

    def __init__(self):
        self.begun, self.cleaned = asyncio.Event(), False

    async def __call__(self, *_):
        self.begun.set()
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.02)
            self.cleaned = True
