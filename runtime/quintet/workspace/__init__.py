"""The folder that a run works in: its files, snapshots and processes."""
