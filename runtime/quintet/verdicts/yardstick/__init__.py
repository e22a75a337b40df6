"""The yardstick of a check: which of a model's edits moved it, and the files that put it back."""
