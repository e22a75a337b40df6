"""What a verdict needs from the world: the results of tests, and what decides which tests there are."""
