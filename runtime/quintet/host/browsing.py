"""What a front end offers a person while they write a prompt: paths, skills and images."""

import os
from typing import TYPE_CHECKING

from quintet_actors.errors import ConfigError, ToolError
from quintet_actors.state.transcript import Image

from ..context.skills import load_skills
from ..security.permissions import Permissions
from ..workspace import disk, finder
from ..workspace.images import read_image
from .settings import Kit

if TYPE_CHECKING:
    from .host import Host


def load_image(path: str | os.PathLike[str]) -> Image:
    """Read a PNG, JPEG, GIF or WebP file, for `images=`. This blocks."""
    try:
        with open(path, "rb") as file:
            if found := read_image(file):
                return found[0]
    except (OSError, ToolError) as error:
        raise ConfigError(f"Cannot use the image {path}: {getattr(error, 'strerror', None) or error}") from None
    raise ConfigError(f"{path} is not a PNG, JPEG, GIF or WebP image.")


async def paths(host: "Host", kit: Kit, limit: int) -> list[str]:
    if kit.root is None:
        return []
    async with host.workspaces.open(kit.root) as folder:
        found, _ = await folder.do(finder.find, "", "*", limit)
    return list(map(disk.display, found))


async def skills(host: "Host", kit: Kit) -> dict[str, str]:
    guard = Permissions(kit.settings.rules + host.config.rules, kit.root, sandboxed=False, ask_first=False)
    return {skill.name: skill.description for skill in (await load_skills(kit.root, guard.readable)).all}
