"""Opening a session's models for a run."""

from collections.abc import Mapping, Sequence

from quintet_actors.errors import ConfigError
from quintet_actors.ports import OpenModel
from quintet_actors.ports.model import ModelPort
from quintet_actors.state.ledger import Capabilities
from quintet_actors.state.policy import Budget

from ..options.session import SessionSpec
from ..providers.model import Model, resolve
from .resources import Resources


async def open_models(resources: Resources, session: SessionSpec) -> tuple[OpenModel, ...]:
    """The session's model, then its fallbacks. One that lacks a key is refused now, not when it is needed."""
    if session.model is None:
        raise ConfigError("This session's model was an object of the caller's. Open it with model= again.")
    models = [await open_model(resources, session.model)]
    try:
        models += [await open_model(resources, model) for model in session.fallbacks]
    except ConfigError as error:
        raise ConfigError(f"A fallback model cannot be used. {error}") from None
    return tuple(models)


async def describe_models(resources: Resources, session: SessionSpec) -> dict[str, Capabilities]:
    """The capabilities of the models that workers will open, by name. It needs no key."""
    models = [
        resolve(each, resources.config.models)
        for each in (session.model, *session.fallbacks)
        if isinstance(each, Model)
    ]
    return {model.name: await resources.providers.capabilities(model) for model in models}


async def open_model(resources: Resources, model: Model | ModelPort) -> OpenModel:
    """Open one model. A port of the caller's may have `capabilities`, without which its window is guessed."""
    if isinstance(model, Model):
        model = resolve(model, resources.config.models)
        port: ModelPort = await resources.providers.open(model)
        capabilities = await resources.providers.capabilities(model)
    else:
        port = model
        capabilities = getattr(port, "capabilities", None) or await resources.providers.capabilities(None)
    return OpenModel(port, capabilities, await resources.providers.calibration(port.name))


def require_prices(models: Sequence[OpenModel], limits: Sequence[Budget]) -> None:
    refuse_unpriced({each.port.name: each.capabilities for each in models}, limits)


def refuse_unpriced(models: Mapping[str, Capabilities], limits: Sequence[Budget]) -> None:
    unpriced = [name for name, each in models.items() if not each.prices]
    if unpriced and any(budget.max_cost for budget in limits):
        raise ConfigError(f"No price is known for {unpriced[0]}, so a cost limit cannot be kept. Set its price.")


def secrets_of(models: Sequence[OpenModel]) -> tuple[str, ...]:
    return tuple(secret for model in models for secret in getattr(model.port, "secrets", ()))
