"""Images for the model. One that a provider refuses would fail every later request, so those are turned away here."""

import base64
import re
import struct
from typing import BinaryIO

from quintet_actors.errors import ToolError
from quintet_actors.state.transcript import Image

# The strictest provider takes 5 MB of base64, and 8,000 pixels a side.
MAX_BYTES, MAX_SIDE = 3_750_000, 8000
_SIGNATURE = re.compile(rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.S)
_ENDINGS = {"png": b"IEND", "jpeg": b"\xff\xd9", "gif": b"\0;", "webp": b""}


def read_image(file: BinaryIO) -> tuple[Image, str] | None:
    """The image and its description. None, with the file rewound, if it is not PNG, JPEG, GIF or WebP."""
    found = _SIGNATURE.match(file.read(12))
    file.seek(0)
    if not (kind := found and found.lastgroup):
        return None
    if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise ToolError(f"The image is over {MAX_BYTES:,} bytes. Make a smaller copy and read that.")
    try:
        width, height = _size(kind, data)
    except (struct.error, IndexError):
        width = height = 0
    if not (width and height and _ENDINGS[kind] in data):
        raise ToolError(f"The file starts like a {kind.upper()} image, but it is damaged or cut short.")
    if max(width, height) > MAX_SIDE:
        raise ToolError(f"The image is {width}x{height}, over {MAX_SIDE} pixels a side. Read a smaller copy.")
    image = Image(media_type=f"image/{kind}", data=base64.b64encode(data).decode())
    return image, f"{kind.upper()} image, {width}x{height}"


def _size(kind: str, data: bytes) -> tuple[int, ...]:
    if kind == "png":
        return struct.unpack_from(">II", data, 16)
    if kind == "gif":
        return struct.unpack_from("<HH", data, 6)
    return _jpeg_size(data) if kind == "jpeg" else _webp_size(data)


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    at = 2
    while (marker := data[at + 1]) & 0xF0 != 0xC0 or marker in (0xC4, 0xC8, 0xCC):  # up to the start of the frame
        at += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return struct.unpack_from(">HH", data, at + 5)[::-1]


def _webp_size(data: bytes) -> tuple[int, ...]:
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        return 0, 0
    if data[12:16] == b"VP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    start, bits = (21, 14) if data[12:16] == b"VP8L" else (24, 24)
    sides = int.from_bytes(data[start : start + 6], "little")
    return tuple((sides >> shift) % (1 << bits) + 1 for shift in (0, bits))
