"""Runners, which collect episodes with a controller."""
