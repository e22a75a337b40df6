"""What a front end offers a person while they write a prompt: paths, skills and images."""

import os
from typing import TYPE_CHECKING

from quintet_actors.errors import ConfigError
from quintet_actors.state.transcript import Image

from ..context.skills import load_skills
from ..files import disk
from ..files.images import MAX_BYTES
from ..options.session import SessionSpec
from ..permissions.guard import Permissions
from ..util.threads import preload
from .starting import image_of

if TYPE_CHECKING:
    from .host import Host


def load_image(path: str | os.PathLike[str]) -> Image:
    """Read a PNG, JPEG, GIF or WebP file, for `images=`. This blocks."""
    try:
        with open(path, "rb") as file:
            return image_of(file.read(MAX_BYTES + 1))
    except (OSError, ConfigError) as error:
        raise ConfigError(f"Cannot use the image {path}: {getattr(error, 'strerror', None) or error}") from None


async def paths(host: "Host", kit: SessionSpec, limit: int) -> list[str]:
    if kit.root is None:
        return []
    await preload("quintet.files.finder")
    from ..files import finder

    async with host.workspaces.open(kit.root) as folder:
        found, _ = await folder.do(finder.find, "", "*", limit)
    return list(map(disk.display, found))


async def skills(host: "Host", kit: SessionSpec) -> dict[str, str]:
    guard = Permissions(kit.settings.rules + host.config.rules, kit.root, sandboxed=False, ask_first=False)
    return {skill.name: skill.description for skill in (await load_skills(kit.root, guard.readable)).all}
