"""Options, config files and stored settings, resolved into what a run goes by."""
