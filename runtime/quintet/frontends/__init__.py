"""Ways to reach a host. They display and control through the public API, and never touch a workspace."""
