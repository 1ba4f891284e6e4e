"""Learners: they take experience, update the networks and return their metrics."""
