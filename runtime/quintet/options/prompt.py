"""A caller's text and images, checked and made into the message that a run starts with."""

import io
import os
from collections.abc import Sequence

from quintet_actors.errors import ConfigError, ToolError
from quintet_actors.state.transcript import KEEP_TASK, Image, User
from quintet_actors.text import well_formed

from ..files.images import MAX_BYTES, read_image

# Ten times the largest context window.
MAX_PROMPT_CHARS = 40_000_000


def prompt_of(text: str, images: Sequence[Image] = ()) -> User:
    if not isinstance(text, str) or not text.strip():
        raise ConfigError("The prompt is empty. Say what the agent should do.")
    if len(text) > MAX_PROMPT_CHARS:
        raise ConfigError(f"The prompt is over {MAX_PROMPT_CHARS:,} characters. Put the bulk in a file, and name that.")
    if not all(isinstance(image, Image) for image in images):
        raise ConfigError("Each image must be a quintet.Image.")
    return User(text=well_formed(text), images=tuple(images), keep=KEEP_TASK)


def image_of(data: bytes) -> Image:
    """An image for `images=`, from the bytes of its file. ConfigError for one that a provider would refuse."""
    try:
        if found := read_image(io.BytesIO(data)):
            return found[0]
    except ToolError as error:
        raise ConfigError(str(error)) from None
    raise ConfigError("An image must be PNG, JPEG, GIF or WebP.")


def load_image(path: str | os.PathLike[str]) -> Image:
    """Read a PNG, JPEG, GIF or WebP file, for `images=`. This blocks."""
    try:
        with open(path, "rb") as file:
            return image_of(file.read(MAX_BYTES + 1))
    except (OSError, ConfigError) as error:
        raise ConfigError(f"Cannot use the image {path}: {getattr(error, 'strerror', None) or error}") from None
