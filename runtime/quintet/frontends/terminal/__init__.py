"""What a person sees of a run, and the conversation at the keyboard."""
