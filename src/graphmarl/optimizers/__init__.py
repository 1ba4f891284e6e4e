"""Optimizers that torch does not have, and the construction of all."""
