"""SMAC on a built-in battle simulator."""
