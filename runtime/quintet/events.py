"""The event envelope, and a typed payload for each type of event."""

from quintet_actors.events import *  # noqa: F403
