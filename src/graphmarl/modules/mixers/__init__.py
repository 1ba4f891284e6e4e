"""Mixers, which turn the agents' values into the team's."""
