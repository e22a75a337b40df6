"""A fetched body as text that a model can read: HTML becomes light Markdown."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from quintet_actors.errors import ToolError
from quintet_actors.text import well_formed

# A relative link grows by the page's URL, so without these a small page could make a huge text.
MAX_LINKS, MAX_LINK = 5000, 400

_HIDDEN = frozenset({"script", "style", "noscript", "template", "svg", "nav", "select", "iframe"})
_PARAGRAPHS = ("p", "title", "table", "ul", "ol", "dl", "blockquote", "section", "article", "main", "hr")
_HEADINGS = {f"h{level}": f"{'#' * level} " for level in range(1, 7)}
# The line ends that a tag puts before and after itself.
_BREAKS = dict.fromkeys(("div", "br", "li", "tr", "dt", "dd", "header", "footer", "figcaption", "summary"), 1)
_BREAKS |= dict.fromkeys((*_PARAGRAPHS, *_HEADINGS, "pre"), 2)
_PREFIXES = _HEADINGS | {"li": "- ", "td": " | ", "th": " | "}
_SPACE = re.compile(r"\s+")
_TEXT_TYPE = re.compile(r"|text/.*|.*[/+-](json|ndjson|xml|yaml|toml|javascript|sh|sql|octet-stream)")


def is_text(media_type: str) -> bool:
    """Could a body of this type be text? Servers call any file that they do not know an octet stream."""
    return bool(_TEXT_TYPE.fullmatch(media_type))


def page_text(body: bytes, media_type: str, encoding: str, url: str) -> str:
    try:
        text = well_formed(body.decode(encoding, "replace").removeprefix("\ufeff"))
    except (LookupError, ValueError):
        raise ToolError(f"{url} is in the encoding {encoding}, which is not one for text.") from None
    if "\0" in text:
        raise ToolError(f"{url} is binary data, not text.")
    if "html" not in media_type:
        return text
    reader = _Reader(url)
    # `close` is not called: older Pythons take quadratic time there on unfinished tags. The last tag flushes the text.
    try:
        reader.feed(text.replace("<![", "<!-[") + "<p>")  # an unknown `<![` section would raise
    except ValueError as error:
        raise ToolError(f"{url} is HTML that cannot be read: {error}") from None
    return "".join(reader.parts).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._url = url
        self._hiding: list[str] = []  # the hidden element that is open, once for each level of it
        self._breaks, self._prefix = 0, ""  # owed before the next text, so that empty elements leave nothing
        self._link, self._link_start = "", 0
        self._links_left, self._in_pre = MAX_LINKS, False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hiding or tag in _HIDDEN:
            if tag in (self._hiding[:1] or _HIDDEN):
                self._hiding.append(tag)
        elif self._in_pre:
            self.parts.append("\n" if tag == "br" else "")
        else:
            self._breaks = max(self._breaks, _BREAKS.get(tag, 0))
            self._prefix = _PREFIXES.get(tag, self._prefix)
            self._open(tag, dict(attrs))

    def _open(self, tag: str, attributes: dict[str, str | None]) -> None:
        if tag == "a":
            self._link, self._link_start = attributes.get("href") or "", len(self.parts)
        elif tag == "img" and attributes.get("alt"):
            self.handle_data(f"[image: {attributes['alt']}]")
        elif tag in ("pre", "code"):
            self.handle_data("```" if tag == "pre" else "`")
            self._in_pre = tag == "pre"
            if self._in_pre:
                self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if self._hiding:
            if tag == self._hiding[0]:
                self._hiding.pop()
        elif self._in_pre:
            if tag == "pre":
                self.parts.append("```" if self.parts[-1].endswith("\n") else "\n```")
                self._in_pre, self._breaks = False, 2
        elif tag == "a":
            self._close_link()
        elif tag == "code":
            self.parts.append("`")
        else:
            self._breaks = max(self._breaks, _BREAKS.get(tag, 0))
            self._prefix = "" if tag in _PREFIXES else self._prefix

    def _close_link(self) -> None:
        link, self._link = self._link, ""
        if link and not link.startswith(("#", "javascript:", "data:")) and len(self.parts) > self._link_start:
            self._links_left -= 1
            with suppress(ValueError):
                if self._links_left >= 0 and len(url := urljoin(self._url, link)) <= MAX_LINK:
                    self.parts.append(f" ({url})")

    def handle_data(self, data: str) -> None:
        if self._hiding:
            return
        if not self._in_pre:
            data = _SPACE.sub(" ", data)
            if self._breaks or self._prefix or not self.parts or self.parts[-1].endswith(" "):
                data = data.lstrip()
        if data:
            if self._breaks and self.parts:
                self.parts[-1], self._prefix = self.parts[-1].rstrip(" "), self._prefix.lstrip()
            self.parts.append("\n" * self._breaks + self._prefix + data)
            self._breaks, self._prefix = 0, ""
