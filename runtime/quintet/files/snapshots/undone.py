"""What an undo or a restore did."""

from attrs import frozen


@frozen
class Undone:
    restored: tuple[str, ...]
    skipped: tuple[str, ...]  # changed since, never stored, or not writable
