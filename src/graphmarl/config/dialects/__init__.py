"""Reading the config files of PyMARL and its forks with the meaning that they have there."""
