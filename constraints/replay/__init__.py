"""The simulator: one run of a kernel on asynchronous pipes."""
