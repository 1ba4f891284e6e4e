"""Formatting a run's main metrics for display."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from graphmarl.confidence_intervals import compute_wilson_interval

RATES = {"test_battle_won_mean": "win rate", "test_success_mean": "success", "test_collision_mean": "collisions"}
TASK_KEYS = ("map_name", "scenario", "module", "key")  # of env_args; the last is EPyMARL's
_MAX_DURATION_SECONDS = 100 * 365.25 * 86_400
_TOTALS = {"test_return_mean": "return"}


def format_summary_metrics(metrics: Mapping[str, float | None], episode_count: int | None = None) -> list[str]:
    """Format a test's metrics, the main one first. With `episode_count`, each rate has its 95% interval."""
    fields = []
    for name, label in RATES.items():
        if (rate := metrics.get(name)) is not None:
            interval = (
                " ({:.1%} to {:.1%})".format(*compute_wilson_interval(rate, episode_count)) if episode_count else ""
            )
            fields.append(f"{label} {rate:.1%}{interval}")
    if None not in (metrics.get("test_success_mean"), metrics.get("test_ep_length_mean")):
        fields.append(f"{metrics['test_ep_length_mean']:.2f} steps")
    return fields + [f"{label} {metrics[name]:.2f}" for name, label in _TOTALS.items() if metrics.get(name) is not None]


def get_task_name(config: Mapping[str, Any]) -> str:
    """The map or scenario that a stored config names."""
    env_args = config.get("env_args") or {}
    return next((str(env_args[key]) for key in TASK_KEYS if key in env_args), "")


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))) if seconds < _MAX_DURATION_SECONDS else "over 100 years"
