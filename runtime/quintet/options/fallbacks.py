"""A session's fallback models: those that it is given, else those that it has stored, else the config's."""

from quintet_actors.errors import ConfigError
from quintet_actors.ports.model import ModelPort

from ..providers.model import Model, keeping_own_key, resolve
from .config import Config

Fallbacks = tuple[Model | ModelPort, ...]
MAX_FALLBACKS = 16


def given_fallbacks(given: object, config: Config, *, own_key: bool) -> Fallbacks:
    """One model or a list. A session with a key of its own never falls back on the host's keys."""
    models = given if isinstance(given, list | tuple) else (given,)
    if len(models) > MAX_FALLBACKS:
        raise ConfigError(f"A session may have at most {MAX_FALLBACKS} fallback models.")
    return tuple(_checked(model, config, own_key) for model in models)


def _checked(model: str | Model | ModelPort, config: Config, own_key: bool) -> Model | ModelPort:
    if not isinstance(model, str | Model):
        if not (hasattr(model, "connect") and hasattr(model, "name")):
            raise ConfigError(f"A fallback is 'PROVIDER:NAME', a Model or a model port, not {type(model).__name__}.")
        return model
    resolved = resolve(keeping_own_key(model, own_key), config.models)
    if resolved.own_key and not resolved.holds_key:
        raise ConfigError(
            f"The session has a key of its own, so the fallback {resolved.name} needs an api_key or api_key_env too."
        )
    return resolved


def storable(fallbacks: Fallbacks) -> tuple[Model, ...]:
    return tuple(model.storable() for model in fallbacks if isinstance(model, Model))
