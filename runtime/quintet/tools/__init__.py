"""The built-in tools, MCP, and the `@tool` decorator that makes them all."""
