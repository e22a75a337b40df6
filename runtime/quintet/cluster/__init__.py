"""Runs that one process submits and another drives, and control between processes."""
