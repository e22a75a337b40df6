"""Which models the flags, the session, the environment and the config name, and on which servers."""

from argparse import Namespace

from attrs import evolve

import quintet
from quintet import Config, Model
from quintet.util.variables import variable


def chosen_model(arguments: Namespace, config: Config, stored: Model | None = None) -> Model | None:
    """The model to use: from the flags, else the session's own, else the environment, else the config."""
    name, url, effort = (getattr(arguments, option, None) for option in ("model", "base_url", "reasoning_effort"))
    if stored:
        own = stored.entry or stored.name
        if not url and name in (None, own):
            return evolve(stored, reasoning_effort=effort or stored.reasoning_effort)
        if name in (None, own):
            name, effort = own, effort or stored.reasoning_effort
        elif not url and _same_server(name, own, config):
            return Model(name, base_url=stored.base_url, api_key_env=stored.api_key_env, reasoning_effort=effort)
    if not (name := name or variable("QUINTET_MODEL") or config.model):
        return None
    url = url or variable("QUINTET_BASE_URL")
    key_variable = quintet.usual_key_variable(name) if url else None
    return Model(name, base_url=url, api_key_env=key_variable, reasoning_effort=effort)


def other_models(names: list[str] | None, config: Config, first: Model | None) -> list[Model] | None:
    """The models of these names. One of the first model's provider is on its server."""

    def placed(name: str) -> Model:
        if first and name != (own := first.entry or first.name) and _same_server(name, own, config):
            return Model(name, base_url=first.base_url, api_key_env=first.api_key_env)
        return Model(name)

    return [placed(name) for name in names if name != "none"] if names else None


def _same_server(name: str, other: str, config: Config) -> bool:
    """Whether two models share a server: they have one provider, and the config gives neither its own."""
    providers = {each.partition(":")[0].strip().lower() for each in (name, other)}
    return len(providers) == 1 and not any(
        config.models[each].base_url for each in config.models.keys() & {name, other}
    )
