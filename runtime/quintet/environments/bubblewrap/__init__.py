"""The sandbox: commands run in bubblewrap, which shows them the workspace, the system and the tools."""
