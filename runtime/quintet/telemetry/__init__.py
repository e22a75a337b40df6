"""Logs and OpenTelemetry spans, built from events."""
