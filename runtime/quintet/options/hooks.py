"""`[hooks]` in the user's config: commands that run before and after a tool, and at the stop."""

from attrs import field, frozen

from quintet_actors.state.policy import positive


@frozen(kw_only=True)
class Hook:
    run: str  # a shell line
    tools: tuple[str, ...] = ()  # patterns of the names that it is for; none for all
    timeout: float = field(default=60, validator=positive)


@frozen(kw_only=True)
class Hooks:
    before_tool: tuple[Hook, ...] = ()
    after_tool: tuple[Hook, ...] = ()
    stop: tuple[Hook, ...] = ()
