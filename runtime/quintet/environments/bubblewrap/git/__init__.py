"""Git inside the sandbox: history without what is hidden, and changes without what would run code later."""
