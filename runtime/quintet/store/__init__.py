"""Where sessions live between and during runs."""
