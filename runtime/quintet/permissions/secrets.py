"""Which files hold secrets, going by their names."""

import re

_KEY = r"id_(rsa|dsa|ecdsa|ed25519)[^/]*|[^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore)"
_NAME = re.compile(
    rf"\.env([.-].*)?|.*\.env|\.envrc|\.dev\.vars|[._]netrc|\.pgpass|\.pypirc|\.git-credentials|{_KEY}",
    re.IGNORECASE | re.DOTALL,
)
_HARMLESS = re.compile(
    r"(.*[._-])?(example|sample|template|dist|defaults)(\.env)?|.*\.(pub|py|pyc|js|ts|md)"
    r"|(?!.*key)(ca|.*(cert|chain|bundle|roots).*)\.pem|.*pub(lic|key)?([._-]key)?\.(pem|key)",
    re.IGNORECASE,
)
_IN_GIT = re.compile(r"/lfs/objects/|(config|credential)[^/]*$", re.IGNORECASE)
SECRET_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube", ".azure"})
# The test suites of many projects read throwaway keys.
_TEST_KEY = re.compile(
    rf"(^|/)(?P<folder>_*(tests?|testing|test_?data|fixtures|spec)_*/)(.*/)?({_KEY})$", re.IGNORECASE
)
_ABOUT_KEYS = re.compile(r"key|cert|pem\b|ssl|tls", re.IGNORECASE)


def is_secret(path: str) -> bool:
    """Whether a path is an environment file, a private key, a store of passwords or git's config, with its tokens."""
    parts = path.lower().split("/")
    return (
        (".git" in parts and bool(_IN_GIT.search(path)))
        or not SECRET_FOLDERS.isdisjoint(parts)
        or is_secret_name(parts[-1])
    )


def is_secret_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name) and not _HARMLESS.fullmatch(name))


def test_folder_of(key: str) -> str | None:
    """The outermost folder of tests that holds a key. None for any other file."""
    return key[: found.end("folder")] if (found := _TEST_KEY.search(key)) else None


def may_make(line: str, name: str) -> bool:
    """Whether a command speaks of a secrets file. Keys are often made by a script, whose name then says so."""
    named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", line)
    return bool(named or (re.fullmatch(_KEY, name, re.IGNORECASE) and _ABOUT_KEYS.search(line)))
