"""How close the simulator is to the real game."""
