"""The models that a session is given: its own, its fallbacks and those of its attempts."""

from quintet_actors.errors import ConfigError
from quintet_actors.ports.model import ModelPort

from ..providers.model import Model, keeping_own_key, resolve
from .config import Config

Models = tuple[Model | ModelPort, ...]
MAX_FALLBACKS = 16


def given_models(given: object, config: Config, *, own_key: bool) -> Models:
    """One model or a list. A session with a key of its own never falls back on the host's keys."""
    models = given if isinstance(given, list | tuple) else (given,)
    if len(models) > MAX_FALLBACKS:
        raise ConfigError(f"A session may have at most {MAX_FALLBACKS} fallback models.")
    found = tuple(given_model(model, config, own_key=own_key) for model in models)
    for model in found:
        if isinstance(model, Model) and model.own_key and not model.holds_key:
            raise ConfigError(
                f"The session has a key of its own, so the fallback {model.name} needs an api_key or api_key_env too."
            )
    return found


def given_model(model: str | Model | ModelPort, config: Config, *, own_key: bool) -> Model | ModelPort:
    """A named model with its settings from the config, or a port of the caller's as it is."""
    if isinstance(model, str | Model):
        return resolve(keeping_own_key(model, own_key), config.models)
    if not (hasattr(model, "connect") and hasattr(model, "name")):
        raise ConfigError(f"A model is 'PROVIDER:NAME', a Model or a model port, not {type(model).__name__}.")
    return model


def storable(models: Models) -> tuple[Model, ...]:
    return tuple(model.storable() for model in models if isinstance(model, Model))
