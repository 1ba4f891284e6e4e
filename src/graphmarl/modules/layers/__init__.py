"""Building blocks of agents and mixers."""
