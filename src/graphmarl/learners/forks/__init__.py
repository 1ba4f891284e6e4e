"""Learners that train as a fork of PyMARL does, where that differs from ours of the same name."""
