"""Records of the whole workspace, for freshness, diffs, checkpoints and undo. Start at history.py."""
