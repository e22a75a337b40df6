"""The ProgressActor: streaks, cycles and warnings."""
