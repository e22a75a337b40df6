"""Random ids for sessions, runs and requests."""

import secrets


def new_id() -> str:
    return secrets.token_hex(6)
