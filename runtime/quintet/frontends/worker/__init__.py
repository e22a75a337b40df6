"""Runs on workers. Temporal places a run, retries it elsewhere and carries cancellation."""

from importlib.util import find_spec

from quintet import ConfigError

if not find_spec("temporalio"):
    raise ConfigError("Workers need an extra: pip install 'quintet-runtime[temporal]'")
