"""Controllers (PyMARL's MACs): from observations, through the agent network, to actions."""
