"""How a graphmarl process reports its outcome, to a shell or to the sweep that started it."""

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_NO_RESOURCES = 75  # only from a sweep's worker, if disk space or memory ran out
EXIT_INTERRUPTED = 130
ERROR_PREFIX = "graphmarl: error: "
