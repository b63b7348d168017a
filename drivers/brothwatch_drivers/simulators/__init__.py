"""Simulated processes and instruments, for the demo, for rehearsal and for tests."""
