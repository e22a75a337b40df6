"""The SessionActor: run state, phase, budgets, the stop decision and commits."""
