"""Scenarios, the runner, metrics and saved results."""
