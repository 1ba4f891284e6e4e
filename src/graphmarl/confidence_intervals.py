"""Confidence intervals for the outcome of an evaluation."""

import scipy  # loads scipy.stats on first use, so commands that compute no interval do not import it

CONFIDENCE = 0.95


def compute_wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """Wilson's score interval for a `rate` over `count` episodes. It has a nonzero width at 0 and 1."""
    low, high = scipy.stats.binomtest(round(rate * count), count).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)
