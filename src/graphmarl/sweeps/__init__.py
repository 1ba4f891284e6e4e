"""Many runs from one grid of settings, on this machine or on a Ray cluster."""
