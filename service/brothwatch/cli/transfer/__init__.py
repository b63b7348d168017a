"""Moving finished batches between tables and a running service: `import` and `export`."""
