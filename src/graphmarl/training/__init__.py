"""Building a run from its config, and running it."""
