"""Having a run's snapshots see the ignored files that a resume has protected. It is a job on `Snapshots`."""

from collections import defaultdict
from collections.abc import Mapping

from .entries import plain
from .history import Snapshots
from .object_store import IGNORED, ObjectStore, Trees, run_of, tree_of
from .restore import is_restorable


def widen(snapshots: Snapshots, baseline: str, last: str) -> tuple[str, str]:
    """The run's baseline and last snapshot, with those files. Doing it again changes nothing.

    A file is taken to have been as it is now, unless the journal knows that the run changed it.
    """
    objects, journal, run = snapshots.objects, snapshots.journal, run_of(baseline)
    snapshots.protect_in(run)
    found = snapshots.differences(tree_of(baseline), tree_of(snapshots.snapshot(baseline)))
    versions = {path: (now, now) for path, _, now in found if now.endswith(IGNORED)}
    for edit in journal.net(journal.edits_of(journal.records("name = ?", run))):
        if edit.of_folder or not snapshots.scope(run).sees(edit.path):
            continue
        if edit.path in versions or edit.unchecked:
            known = is_restorable(objects, edit.before) or not edit.after
            versions[edit.path] = edit.before if known else edit.after, edit.after
    late = versions.keys() - set(filter(Trees(objects, tree_of(baseline)).entry, versions))
    first, latest = (
        {path: plain(versions[path][at]) + IGNORED for path in late if versions[path][at]} for at in (0, 1)
    )
    return f"{run}.{_with(objects, tree_of(baseline), first)}", f"{run}.{_with(objects, tree_of(last), latest)}"


def _with(objects: ObjectStore, tree: str, files: Mapping[str, str]) -> str:
    """A tree with those of these files that it lacks."""
    entries, below = objects.tree(tree), defaultdict[str, dict[str, str]](dict)
    for path, entry in files.items():
        name, slash, rest = path.partition("/")
        if slash:
            below[name + slash][rest] = entry
        else:
            entries.setdefault(name, entry)
    return objects.put_tree(entries | {name: _with(objects, entries.get(name, ""), below[name]) for name in below})
