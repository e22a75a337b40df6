"""The envelope of every event, and the class of each payload."""

from quintet_actors.events import *  # noqa: F403
