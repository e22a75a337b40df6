"""Taking the credentials out of a settings file: INI, TOML, YAML, XML, Java properties or git's own."""

import re
from functools import lru_cache

_NAME = (
    r"(?:token|passw(?:or)?d|passphrase|secret|credential|_auth|auth-?ident|authorization|header|cookie|[._-]?key\b)"
)
_STEPS = (
    (r"<(servers|password|passphrase)\b.*?</\1\s*>", ""),
    (rf"<([\w.-]{{0,80}}{_NAME}[\w.-]{{0,80}})>[^<]*</\1>", ""),
    (r"(?<=://)[^/\s:@]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]+@", ""),
    (rf"(?<=[?&])[\w-]{{0,40}}(?:{_NAME}|sig\b)[\w-]{{0,40}}=[^&\s\"']*", ""),
    # A whole setting, with the lines that continue it.
    (
        rf"^[ \t#;]*(?:[^\s=<\[{{]{{0,300}}{_NAME}[\w.\"'-]*|helper|pass|pat)[ \t]*[=:]"
        r"""(?:[ \t]*(\"{3}|'{3}).*?\1|[ \t]*\[[^\]]*\][^\n]*|(?:\\\r?\n|[^\n])*)\n?""",
        "",
    ),
    (rf"""({_NAME}[\w"'-]*[ \t]*[=:(]?[ \t]*)(["'])[^\n]*?\2""", r"\1\2\2"),  # inside a table or a script
    (rf"""({_NAME}[\w.-]*[ \t]*=[ \t]*)[^\s"',<]+""", r"\1"),  # after a section's name, or among options
)


@lru_cache(64)  # each command looks at the same few files
def without_credentials(settings: bytes) -> bytes:
    for pattern, replacement in _STEPS:
        settings = re.sub(pattern.encode(), replacement.encode(), settings, flags=re.I | re.M | re.S)
    return settings
