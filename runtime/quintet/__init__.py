"""Quintet runs coding agents, and decides by evidence when they are done."""

from importlib import import_module
from typing import TYPE_CHECKING

from quintet_actors.acceptance.kinds import check_label
from quintet_actors.errors import (
    ConfigError,
    ModelError,
    QuintetError,
    SessionBusy,
    SessionNotFound,
    StoreError,
    ToolError,
    WorkspaceError,
)
from quintet_actors.events import Allow, Answer, Ask, Delta, Deny, Event, Reply
from quintet_actors.ports.files import Undone
from quintet_actors.ports.model import (
    Completion,
    Connection,
    Ending,
    Failure,
    ModelPort,
    OnDelta,
    Overflow,
    Prompt,
    ToolSpec,
)
from quintet_actors.ports.plugins import Claim, HookedCall, ProceedWithCall, ProceedWithPrompt
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.ports.tool import OnDeny, Tool, ToolContext
from quintet_actors.state.checkpoint import Phase
from quintet_actors.state.checks import Check, CheckResult, ErrorClass, Kind, Source, Status
from quintet_actors.state.ledger import Capabilities, Price, Tokens, Usage
from quintet_actors.state.plan import Plan
from quintet_actors.state.policy import PROFILES, Budget, Policy
from quintet_actors.state.result import Attempt, Outcome, Result, StopReason, Tests, VerifiedBy
from quintet_actors.state.todos import Todo, TodoStatus
from quintet_actors.state.transcript import Assistant, Image, Message, ToolCall, ToolResult, User

from . import events
from .batch.options import BatchOptions
from .batch.progress import BatchProgress, BatchResult, TaskResult
from .environments.settings import Sandbox
from .host.host import Host, Pruned, open_host
from .host.run import Run
from .host.session import Session
from .host.subscription import Subscription
from .options.config import Config, load_config, user_config_path
from .options.declaration import Option
from .options.prompt import image_of, load_image
from .options.run import BUDGET_OPTIONS, RUN_OPTIONS, VERIFICATIONS, RunOptions
from .options.session import SESSION_OPTIONS, SessionOptions
from .permissions.rules import Rules
from .providers.catalog.facts import Description
from .providers.model import Model, usual_key_variable
from .providers.presets import PRESETS as PROVIDERS
from .providers.wrapper import ModelWrapper
from .store.records import SessionInfo, Ticket
from .tools.define import tool
from .util.codec import to_json
from .util.mcp_servers import McpServer
from .util.variables import passable

__all__ = [
    "BUDGET_OPTIONS",
    "PROFILES",
    "PROVIDERS",
    "RUN_OPTIONS",
    "SESSION_OPTIONS",
    "VERIFICATIONS",
    "Allow",
    "Answer",
    "Ask",
    "Assistant",
    "Attempt",
    "BatchOptions",
    "BatchProgress",
    "BatchResult",
    "Budget",
    "Capabilities",
    "Check",
    "CheckResult",
    "Claim",
    "Completion",
    "Config",
    "ConfigError",
    "Connection",
    "Delta",
    "Deny",
    "Description",
    "Ending",
    "ErrorClass",
    "Event",
    "Failure",
    "HookedCall",
    "Host",
    "Image",
    "Kind",
    "McpServer",
    "Message",
    "Model",
    "ModelError",
    "ModelPort",
    "ModelWrapper",
    "OnDelta",
    "OnDeny",
    "Option",
    "Outcome",
    "Overflow",
    "Phase",
    "Plan",
    "Policy",
    "Price",
    "ProceedWithCall",
    "ProceedWithPrompt",
    "Prompt",
    "Pruned",
    "QuintetError",
    "Reply",
    "Result",
    "Rules",
    "Run",
    "RunOptions",
    "Sandbox",
    "Session",
    "SessionBusy",
    "SessionInfo",
    "SessionNotFound",
    "SessionOptions",
    "SharedBudget",
    "Source",
    "Status",
    "StopReason",
    "StoreError",
    "Subscription",
    "TaskResult",
    "Tests",
    "Ticket",
    "Todo",
    "TodoStatus",
    "Tokens",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "ToolSpec",
    "Undone",
    "Usage",
    "User",
    "VerifiedBy",
    "WorkspaceError",
    "check_label",
    "events",
    "image_of",
    "load_config",
    "load_image",
    "open_host",
    "passable",
    "to_json",
    "tool",
    "user_config_path",
    "usual_key_variable",
]

if not TYPE_CHECKING:  # a type checker would take every misspelt name for one of these

    def __getattr__(name: str) -> object:
        """`import quintet` is enough for `quintet.aio` and `quintet.testing`, which load on first use."""
        if name in ("aio", "testing"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
