"""Agent networks, shared by all agents of a team."""
