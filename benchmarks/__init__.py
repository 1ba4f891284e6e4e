"""Measurements. Run them all with ./benchmark.sh."""
