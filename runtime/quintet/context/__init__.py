"""What the model is shown: prompts, instructions, the repository, skills and compaction."""
