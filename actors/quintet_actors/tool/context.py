from ..ports.tool import ToolContext

__all__ = ["ToolContext"]
