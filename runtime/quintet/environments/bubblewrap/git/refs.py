"""The user's refs and stashes: finding those that a command dropped, and putting them back. It blocks."""

from attrs import Factory, define, frozen

from .repository import Repository

STASH = "refs/stash"
_TEMPORARY = ("refs/bisect/", "refs/rewritten/", STASH)


@define
class Made:
    """What the run's own commands have added to a repository, and so may drop."""

    refs: set[str] = Factory(set)
    objects: set[str] = Factory(set)


@frozen
class Refs:
    ids: dict[str, str]
    stashes: dict[str, str]  # the message of each, by its id, the latest first
    branch: str  # the one that is checked out, if any

    @classmethod
    def of(cls, repository: Repository) -> "Refs":
        rows = [
            row.split(" ") for row in repository.lines("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
        ]
        ids = {name: id for name, id, target in rows if not target}
        stashes = repository.lines("log", "-g", "--format=%H %gs", STASH, "--") if STASH in ids else []
        branch = "".join(repository.lines("symbolic-ref", "-q", "HEAD", may_fail=True))
        return cls(ids, {row.partition(" ")[0]: row.partition(" ")[2] for row in stashes}, branch)


def keep_the_users(repository: Repository, before: Refs, made: Made) -> list[str]:
    """Put back each ref and stash of the user's that is gone or cut back. Returns their names."""
    after = Refs.of(repository)
    new = {name: id for name, id in after.ids.items() if name not in before.ids}
    gone = {name: id for name, id in before.ids.items() if name not in after.ids and name not in made.refs}
    renamed = after.branch in new and gone.get(before.branch) == new[after.branch]
    made.refs |= new.keys() - {after.branch if renamed else ""}
    lost = []
    for name, old in before.ids.items():
        if name in made.refs or name.startswith(_TEMPORARY) or (renamed and name == before.branch):
            continue
        if name in gone or _is_cut_back(repository, name, old, after, made):
            repository.git("update-ref", "--no-deref", "-m", "kept for the user", name, old)
            lost.append(name.removeprefix("refs/"))
    if dropped := [id for id in before.stashes if id not in after.stashes and id not in made.objects]:
        added = {id: message for id, message in after.stashes.items() if id not in before.stashes}
        kept = {id: message for id, message in before.stashes.items() if id in after.stashes or id in dropped}
        repository.git("update-ref", "-d", STASH)
        for id, message in reversed((added | kept).items()):
            repository.git("update-ref", "--create-reflog", "-m", message or "stash", STASH, id)
        lost += [f"stash “{before.stashes[id]}”" for id in dropped]
    return lost


def _is_cut_back(repository: Repository, name: str, old: str, after: Refs, made: Made) -> bool:
    """The branch that is checked out may be amended or rebased, since its reflog keeps what it was."""
    new = after.ids[name]
    if new == old or name.startswith("refs/remotes/") or (name == after.branch and new in made.objects):
        return False
    return name.startswith("refs/tags/") or not made.objects.issuperset(repository.lines("rev-list", old, f"^{new}"))
