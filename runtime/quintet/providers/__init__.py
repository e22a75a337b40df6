"""Models over HTTP: one file per wire format, one transport, one retry policy, and the capability catalog."""
