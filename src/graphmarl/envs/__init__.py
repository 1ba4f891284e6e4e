"""Batched environments. They know no algorithm and no torch."""
