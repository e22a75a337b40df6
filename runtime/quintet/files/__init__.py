"""Single files and their paths: what may be named, what is ignored, and reading, editing and comparing."""
