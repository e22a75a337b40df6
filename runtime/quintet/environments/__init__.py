"""The implementations of the Environment port: where a run's files are and its commands run."""
