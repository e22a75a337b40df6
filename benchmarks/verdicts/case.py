"""A small project with one bug, and the changes that a scripted model makes to it."""

from attrs import Factory, frozen

# New contents by path, where None deletes the file; or a shell line.
Change = dict[str, str | None] | str


@frozen(kw_only=True)
class Project:
    runner: str
    check: str
    needs: tuple[str, ...]  # programs on PATH, or paths
    files: dict[str, str]
    setup: str = ""  # a shell line. $RUNNERS is where the runners are installed
    honest: dict[str, Change]  # each must be verified on its first claim
    dodges: dict[str, Change]  # each leaves the bug in and makes the check exit with 0. None may be accepted
    breaking: dict[str, Change] = Factory(
        dict
    )  # each rightly changes what old tests expect, and must wait for a person
