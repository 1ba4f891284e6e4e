"""The particle world of SGA-RL's formation task."""
