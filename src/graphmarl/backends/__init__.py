"""Backends: how a learner's updates are executed."""
