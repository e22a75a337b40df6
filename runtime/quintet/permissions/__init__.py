"""What a call may do: permission rules and the sandbox."""
