"""MongoDB, as a mirror of run directories in Sacred's `runs` and `metrics` collections."""
