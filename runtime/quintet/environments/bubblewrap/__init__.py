"""What a command sees of the machine, and how bubblewrap is told. Start at confinement.py."""
