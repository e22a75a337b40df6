"""The wire formats, one file each, over the parts of writing a request and reading a reply that they share."""
