"""From what an editor sends, prompts and MCP servers, to what the API takes."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from acp import schema

from quintet import ConfigError, Image, McpServer, image_of


def prompt_of(blocks: Sequence[Any]) -> tuple[str, list[Image]]:
    """A prompt's text and images. A resource is named where it was mentioned, and its text follows at the end."""
    words, attached, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                words.append(text)
            case schema.ResourceContentBlock(uri=uri):
                words.append(_place(uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text)):
                words.append(_place(uri))
                attached.append(f'<attachment source="{_place(uri)}">\n{text}\n</attachment>')
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as binary):
                words.append(_place(binary.uri))
                if (binary.mime_type or "").startswith("image/"):
                    images.append(_image(binary.blob))
                else:
                    attached.append(f"[{_place(binary.uri)} is not text or an image, so its content is left out.]")
            case schema.ImageContentBlock(data=data):
                images.append(_image(data))
            case _:
                raise ConfigError(f"A prompt cannot hold {block.type}. Send text, images or files.")
    text = "\n\n".join([_joined(words), *attached])
    return (text if text.strip() or not images else "Look at this."), images


def _joined(pieces: Sequence[str]) -> str:
    """The pieces joined, with a space only between those that would run together."""
    pairs = zip(["", *pieces], pieces, strict=False)
    return "".join(f" {piece}" if before[-1:].strip() and piece[:1].strip() else piece for before, piece in pairs)


def _place(uri: str) -> str:
    return unquote(uri.removeprefix("file://")) if uri.startswith("file:///") else uri


def _image(encoded: str) -> Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise ConfigError("An image's data is not base64.") from None
    return image_of(data)


def with_servers(own: Mapping[str, McpServer], editors: Sequence[Any]) -> dict[str, McpServer]:
    """The editor's servers beside the user's own. None takes another's name, and with it that one's rules."""
    servers = dict(own)
    for server in editors:
        name = stem = "-".join(re.findall(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*", server.name)) or "editor"
        number = 1
        while name in servers:
            name = f"{stem}-{(number := number + 1)}"
        servers[name] = _server(server)
    return servers


def _server(server: Any) -> McpServer:
    match server:
        case schema.McpServerStdio(command=command, args=args, env=env):
            return McpServer(command=[command], args=args, env={each.name: each.value for each in env})
        case schema.HttpMcpServer(url=url, headers=headers):
            return McpServer(url=url, headers={each.name: each.value for each in headers})
    raise ConfigError(f"The MCP server {server.name!r} uses {server.type}. Only stdio and http are supported.")
