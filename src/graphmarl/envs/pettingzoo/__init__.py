"""PettingZoo's parallel interface, in both directions."""
