"""Finding sessions by the words of their prompts, folder and id. A word matches anywhere in a longer one."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath

import msgspec

from quintet_actors.errors import ConfigError

from .database import PAGE_STEPS, SqlConnection

MAX_WORDS = 32
_WORD = re.compile(r"[^\W_]+")  # so that it holds no wildcard of LIKE
_HAS_WORD = "EXISTS (SELECT 1 FROM words WHERE words.session = sessions.id AND words.text LIKE ?)"


def words_of(text: str) -> list[str]:
    """A text's words, each once. Case is folded here, since the databases fold it differently."""
    return list(dict.fromkeys(_WORD.findall(unicodedata.normalize("NFKC", text).casefold())))


def condition_for(query: str) -> tuple[str, Sequence[str]]:
    """SQL, and its values, that holds for the sessions which have all the words."""
    if len(words := words_of(query)) > MAX_WORDS or any(len(word) > 1000 for word in words):
        raise ConfigError(f"A search may have {MAX_WORDS} words, of 1,000 letters each.")
    return " AND ".join([_HAS_WORD] * len(words)) or "1 = 0", [f"%{word}%" for word in words]


def add_words(connection: SqlConnection, session_id: str, text: str) -> None:
    connection.execute("INSERT INTO words VALUES (?, ?)", (session_id, " ".join(words_of(text))))


def add_names(connection: SqlConnection, session_id: str, workspace: str | None, title: str) -> None:
    if workspace or title:
        add_words(connection, session_id, f"{session_id} {PurePath(workspace or '').name} {title}")


def add_stored_sessions(connection: SqlConnection) -> None:
    """The migration of a store that had no words."""
    for row in connection.execute("SELECT id, workspace, title FROM sessions").fetchall():
        add_names(connection, *row)
    sql = "SELECT session, seq, step, events FROM steps WHERE (session, seq, step) > (?, ?, ?) "
    sql += f"ORDER BY session, seq, step LIMIT {PAGE_STEPS}"
    position = ("", 0, 0)
    while rows := connection.execute(sql, position).fetchall():
        position = tuple(rows[-1][:3])
        for session_id, _, _, events in rows:
            for event in msgspec.json.decode(events) if b'"run_started"' in bytes(events) else ():
                if event["type"] == "run_started" and not event["parent_run_id"]:
                    add_words(connection, session_id, event["payload"]["prompt"])
