"""The processes of a run: shell lines, background jobs and checks. Start at shell.py."""
