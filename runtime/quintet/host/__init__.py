"""Sessions, runs and subscribers: what `open_host` opens."""
