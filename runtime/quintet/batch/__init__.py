"""The parts of a batch: its tasks, their checkouts, its progress and its output. `host/batch.py` runs one."""
