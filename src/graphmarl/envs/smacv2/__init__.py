"""SMACv2: battles whose teams and start positions are sampled for each episode."""
