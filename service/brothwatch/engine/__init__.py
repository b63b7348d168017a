"""Measurement to result to alarms to events."""
