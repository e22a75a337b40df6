"""The ToolActor: validation, permission, order, timeouts and evidence for a batch of calls."""
