"""Plumbing that knows nothing of runs: threads, processes, JSON and token counts."""
