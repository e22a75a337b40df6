"""Runs without a model or a host: the test itself changes the files, inside a call or between calls."""

from contextlib import asynccontextmanager

from quintet.files.snapshots import showing, undoing
from quintet.files.snapshots.journal import Author
from quintet.files.snapshots.undoing import Selection


class Run:
    def __init__(self, files):
        self.files, self.baseline, self.lost = files, None, None

    @asynccontextmanager
    async def call(self):
        await self.files.lock(None)
        snapshot = await self.files.snapshot(self.baseline, acting=True, quick=True)
        self.baseline = self.baseline or snapshot
        yield
        await self.files.snapshot(self.baseline, acting=False, quick=True)


@asynccontextmanager
async def a_run(workspaces, root, session="session"):
    async with workspaces.open(root) as files:
        files.author = Author(session, "run")
        yield (run := Run(files))
        if run.baseline:
            await files.snapshot(run.baseline, acting=False)
        run.lost = await files.end_run(run.baseline, ())


async def undo(workspaces, root, runs=1, *, dry_run=False, session="session", job=undoing.undo):
    async with workspaces.open(root) as files:
        return (await files.take_back(job, Selection(session, 0, runs), dry_run)).files


async def redo(workspaces, root):
    return await undo(workspaces, root, job=undoing.redo)


async def patch(workspaces, root, runs=1):
    async with workspaces.open(root) as files:
        return await files.do(showing.patch, Selection("session", 0, runs))
