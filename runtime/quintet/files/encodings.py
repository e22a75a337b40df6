"""A text file's encoding, and writing changed text back in it without damage."""

import re
from codecs import getincrementaldecoder

from attrs import frozen

from quintet_actors.errors import ToolError

# Like git, call a file binary if there is a NUL near its start, unless it is UTF-16 or UTF-32.
SNIFF_BYTES = 8000
SAMPLE_BYTES = 4 << 20  # of a file that is only read
# chardet gives more than this to a sentence of ordinary prose, and less to a stray accent.
SURE = 0.1

_NOT_ASCII_LINE = re.compile(rb"(?m)^[^\x80-\xff\n]*+[\x80-\xff].*\n?")
# Bytes that are not ASCII, each with the ASCII byte that may be its second half.
_MAYBE_MULTIBYTE = re.compile(rb"(?:[\x80-\xff][\x30-\x39\x40-\x7e]?)+")


@frozen
class Encoding:
    """A codec that leaves a byte order mark in the text, as U+FEFF, and whether it is surely the file's."""

    name: str
    sure: bool = True

    def __str__(self) -> str:
        return self.name if self.sure else f"not UTF-8, perhaps {self.name}"


UTF_8 = Encoding("utf-8")


def encoding_of(data: bytes, *, whole: bool = True) -> Encoding | None:
    """The encoding of a file, from all its bytes or the first. None if it is binary."""
    has_nul = b"\0" in data[:SNIFF_BYTES]
    if not has_nul and _is_utf_8(data, whole=whole):
        return UTF_8
    import chardet  # few files need it, and it takes 0.15 s to load

    # Source code around a few words of prose would drown them.
    sample = data if has_nul else b"".join(_NOT_ASCII_LINE.findall(data))
    found = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, compat_names=False
    )
    name = found["encoding"] or "latin-1"
    if name in ("utf-16", "utf-32"):  # these would write the mark in this machine's byte order
        name += "-le" if data.startswith(b"\xff\xfe") else "-be"
    if has_nul and not name.startswith(("utf-16", "utf-32")):
        return None
    return Encoding(name.removesuffix("-sig"), found["confidence"] >= SURE)


def _is_utf_8(data: bytes, *, whole: bool) -> bool:
    try:
        getincrementaldecoder("utf-8")().decode(data, final=whole)
    except UnicodeDecodeError:
        return False
    return True


def require_text(path: str, data: bytes, *, whole: bool = True) -> Encoding:
    if (encoding := encoding_of(data, whole=whole)) is None:
        raise ToolError(f"{path} is binary. Use the shell (file, xxd) on it.")
    return encoding


@frozen
class TextFile:
    """A file's bytes and the text that encodes to exactly them."""

    data: bytes
    text: str
    encoding: Encoding

    @classmethod
    def of(cls, data: bytes, encoding: Encoding) -> "TextFile":
        text = data.decode(encoding.name, "replace")
        if text.encode(encoding.name, "replace") == data:
            return cls(data, text, encoding)
        return cls(data, data.decode("latin-1"), Encoding("latin-1", sure=False))

    def encode(self, text: str) -> bytes:
        """New text for the file, in its encoding. ToolError if that could damage a character."""
        name = self.encoding.name
        try:
            data = text.encode(name)
        except UnicodeEncodeError as error:
            lacking = text[error.start]
            raise ToolError(
                f"The file is {self.encoding}, which has no {lacking!r} (U+{ord(lacking):04X}). "
                "Write it another way, such as an escape, or convert the file with iconv first."
            ) from None
        if not self.encoding.sure and not {*_MAYBE_MULTIBYTE.findall(data)} <= {*_MAYBE_MULTIBYTE.findall(self.data)}:
            raise ToolError(
                "The file is not UTF-8 and its encoding is not certain, so this change could damage it. Change only "
                "ASCII text that does not directly follow another kind of character, or convert it with iconv first."
            )
        return data
