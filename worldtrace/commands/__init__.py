"""One module per command, each with `add_arguments` and `run`. Heavy imports stay inside `run`."""
