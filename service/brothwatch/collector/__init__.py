"""The collector: drivers beside their instruments, a spool, and the way to the service."""
