"""One module for each command, with a `run(options)` that may return an exit code."""
