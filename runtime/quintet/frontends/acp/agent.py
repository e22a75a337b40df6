"""The protocol's agent methods."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import acp
from acp import RequestError, schema

import quintet
from quintet import ConfigError, Host, Session, StopReason

from . import inputs
from .conversation import AgentSettings, EditorSession

PAGE_SIZE = 100
# An error's message is what editors show, so the SDK's own fixed ones would hide the cause.
_INTERNAL, _INVALID, _NOT_FOUND = -32603, -32602, -32002
_CODES = {ConfigError: _INVALID, quintet.SessionNotFound: _NOT_FOUND}
_STOP_REASONS: dict[StopReason, Any] = {
    StopReason.BUDGET_HARD_TURN: "max_turn_requests",
    StopReason.BUDGET_TOOL_CALLS: "max_turn_requests",
    StopReason.BUDGET_ESTIMATED_PROMPT: "max_tokens",
    StopReason.BUDGET_OBSERVED_TOKENS: "max_tokens",
    StopReason.BUDGET_COST: "max_tokens",
    StopReason.USER_INTERRUPT: "cancelled",
}


@contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except quintet.QuintetError as error:
        raise RequestError(_CODES.get(type(error), _INTERNAL), str(error)) from None


class Agent:
    _editor: acp.Client

    def __init__(self, host: Host, settings: AgentSettings) -> None:
        self._host, self._settings = host, settings
        self._conversations: dict[str, EditorSession] = {}
        self._has_forms = False

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities and client_capabilities.elicitation
        self._has_forms = bool(elicitation and elicitation.form)
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="quintet", title="Quintet", version=version("quintet-runtime")),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
                session_capabilities=schema.SessionCapabilities(list=schema.SessionListCapabilities()),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _as_request_errors():
            session = await self._host.create_session(_absolute(cwd), **self._options(mcp_servers))
        self._attach(session).offer_commands()
        return schema.NewSessionResponse(session_id=session.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _as_request_errors():
            stored = await self._host.open_session(session_id)
            if stored.workspace != await asyncio.to_thread(os.path.realpath, _absolute(cwd)):
                raise ConfigError(f"The session {session_id} works in {stored.workspace or 'no folder'}, not in {cwd}.")
            session = await self._host.open_session(session_id, **self._options(mcp_servers, stored))
            await (conversation := self._attach(session)).replay()
        conversation.offer_commands()
        return schema.LoadSessionResponse()

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _as_request_errors():
            page = await self._host.list_sessions(workspace=cwd and _absolute(cwd), limit=PAGE_SIZE, after=cursor)
        sessions = [
            schema.SessionInfo(
                session_id=info.id, cwd=info.workspace, title=info.title, updated_at=info.updated.isoformat()
            )
            for info in page
            if info.workspace and info.seq
        ]
        following = page[-1].cursor if len(page) == PAGE_SIZE else None
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=following)

    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> schema.PromptResponse:
        if not (conversation := self._conversations.get(session_id)):
            raise RequestError(_NOT_FOUND, f"The session {session_id!r} is not open. Create or load it first.")
        with _as_request_errors():
            text, images = inputs.prompt_of(prompt)
            if await conversation.run_command(text):
                return schema.PromptResponse(stop_reason="end_turn")
            result = await conversation.run(text, images)
        if result is None:
            return schema.PromptResponse(stop_reason="cancelled")
        if result.error:
            raise RequestError(_INTERNAL, result.message)
        verdict = {"reason": result.reason, "outcome": result.outcome, "verifiedBy": result.verified_by}
        stop_reason = _STOP_REASONS.get(result.reason, "end_turn")
        return schema.PromptResponse(stop_reason=stop_reason, field_meta={"quintet": verdict})

    async def cancel(self, session_id: str, **_: Any) -> None:
        if conversation := self._conversations.get(session_id):
            await conversation.cancel()

    def _options(self, servers: Sequence[Any] | None, stored: Session | None = None) -> quintet.SessionOptions:
        config = self._host.config
        options = self._settings.session_options(config, stored)
        return options | {"mcp": inputs.with_servers(config.mcp, servers or ())}

    def _attach(self, session: Session) -> EditorSession:
        """The editor's handle on a session. Loading it again keeps the handle, so a cancel still reaches its run."""
        new = EditorSession(session, self._editor, self._settings, has_forms=self._has_forms)
        conversation = self._conversations.setdefault(session.id, new)
        conversation.session = session
        return conversation


def _absolute(cwd: str) -> str:
    if not os.path.isabs(cwd) or "\0" in cwd:
        raise ConfigError(f"cwd must be an absolute path, not {cwd!r}.")
    return cwd
