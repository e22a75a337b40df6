"""The kinds of check, one to a file."""

from ...state.checks import Kind
from .base import CheckKind
from .command import CommandPasses
from .content_match import ContentMatch
from .file_exists import FileExists
from .function import FunctionPasses
from .landed import Landed
from .output_only import OutputOnly
from .suite import NoRegressions
from .todo_convergence import TodoConvergence
from .typed_output import TypedOutput
from .unchanged import Unchanged
from .workspace_changed import WorkspaceChanged

# In the order of a report: the cheap ones first.
_CLASSES = (
    OutputOnly,
    TodoConvergence,
    FileExists,
    ContentMatch,
    WorkspaceChanged,
    Unchanged,
    CommandPasses,
    NoRegressions,
    Landed,
    TypedOutput,
    FunctionPasses,
)
KINDS = {each.kind: each() for each in _CLASSES}
PLAN_KINDS = sorted(each.kind.value for each in _CLASSES if each.declare is not CheckKind.declare)


def check_label(kind: Kind, target: str) -> str:
    """What a check demands, in a few words for people, such as "notes.md exists"."""
    return KINDS[kind].label.format(target or "an artifact")
