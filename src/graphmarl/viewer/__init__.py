"""Animations of an episode of a trained team."""
