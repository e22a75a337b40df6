"""Making the files of a view. What is large is layered where the backend can do that, and all else is copied."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from attrs import evolve

from ..files.placement import Placement
from ..files.snapshots import base, checkout
from ..files.snapshots.checkout import Checkout
from ..files.workspace import WorkspaceFiles
from .bases import Bases
from .shell import ShellSpec


@asynccontextmanager
async def placed(
    files: WorkspaceFiles, spec: ShellSpec, wanted: Checkout, scratch: Path, *, plain: bool
) -> AsyncIterator[Placement]:
    """With `plain`, the snapshot's files are all in `source`, for code that cannot enter a namespace."""
    backend, root, target = spec.backend, files.placement.root, Path(wanted.target)
    flat = Placement(root if backend.keeps_path else target, target)
    if await backend.can_layer(root):
        async with AsyncExitStack() as stack:
            layers, over_layers = await _layers(stack, files, spec.bases, wanted, plain=plain)
            view = (
                await stack.enter_async_context(backend.mount(evolve(flat, layers=layers), scratch)) if layers else None
            )
            if view:
                await files.do(checkout.check_out, evolve(over_layers, target=str(view.merged)))
                yield view
                return
    await files.do(checkout.check_out, wanted)
    yield flat


async def _layers(
    stack: AsyncExitStack, files: WorkspaceFiles, bases: Bases, wanted: Checkout, *, plain: bool
) -> tuple[dict[Path, tuple[Path, ...]], Checkout]:
    """The view's layers, and what is left to check out over them. `stack` keeps its base."""
    here = files.placement
    inherited = {f"{folder.relative_to(here.root)}/" for folder in here.layers}
    is_large, ignored = await files.do(checkout.plan_layers, wanted, inherited)
    layers = {here.root / each: (here.source / each, *here.layers.get(here.root / each, ())) for each in ignored}
    if plain or not (is_large or here.root in here.layers):
        return layers, evolve(wanted, layered=ignored)
    use = bases.use(
        await files.directory(),
        fits=lambda folder: files.do(base.fits, wanted.snapshot, folder),
        fill=lambda folder: files.do(base.fill, wanted.snapshot, folder),
    )
    folder = await stack.enter_async_context(use)
    return layers | {here.root: (folder / base.FILES,)}, evolve(wanted, layered=ignored, base=folder)
