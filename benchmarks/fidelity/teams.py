"""Random and scripted teams, compared with the real game's published statistics."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.simulator import create_simulator, sample_random_actions
from graphmarl.envs.smac.scenario import list_map_names

REAL = yaml.safe_load(Path(__file__).with_name("real_game.yaml").read_bytes())
MAIN_MAPS = ("MMM2", "8m_vs_9m", "3s5z", "6h_vs_8z", "3m", "2s3z", "10m_vs_11m")
MAIN_TOLERANCES, OTHER_TOLERANCE = {"return": 0.05, "ep_length": 0.08}, 0.12
MIN_EPSILON = 0.945  # 0.95, as rounded in the names of the pools


def run_episodes(map_name: str, n_episodes: int, **env_args: Any) -> dict[str, np.ndarray]:
    """Return the statistics of each of `n_episodes` with random actions, on a SMAC or SMACv2 scenario."""
    simulator = create_simulator(map_name, n_episodes, **env_args)
    frame, rng, envs, returns = simulator.frame, np.random.default_rng(0), np.arange(n_episodes), np.zeros(n_episodes)
    simulator.reset(envs)
    while len(envs):
        simulator.step(envs, sample_random_actions(frame.avail_actions[envs], rng))
        returns[envs] += frame.reward[envs, 0]
        envs = envs[~frame.terminated[envs]]
    return {"return": returns, "ep_length": simulator.battles["steps"]} | simulator.episode_stats()


def has_reliable_reference(map_name: str) -> bool:
    """Whether the real statistics are from enough episodes at a high enough epsilon."""
    real = REAL["random_team"].get(map_name)
    return bool(real) and real["episodes"] >= 500 and real["epsilon"] >= MIN_EPSILON


def is_within_tolerance(map_name: str, statistic: str, values: np.ndarray) -> bool:
    """Whether the mean of `values` is within the map's tolerance, plus two standard errors of the difference."""
    mean, error = REAL["random_team"][map_name][statistic]
    tolerance = MAIN_TOLERANCES[statistic] if map_name in MAIN_MAPS else OTHER_TOLERANCE
    return abs(values.mean() - mean) <= tolerance * mean + 2 * np.sqrt(error**2 + values.var() / len(values))


def run_smacv2_episodes(map_name: str, n_episodes: int) -> dict[str, np.ndarray]:
    """Call `run_episodes` with the ranges of the real runs."""
    return run_episodes(map_name, n_episodes, use_unit_ranges=REAL["smacv2_random_team"][map_name]["use_unit_ranges"])


def report(n_episodes: int) -> Iterator[str]:
    yield from _report_smac(n_episodes)
    yield ""
    yield "| Scenario | Real epsilon | Length | Real | Dead enemies | Real |"
    yield "|---" * 6 + "|"
    for map_name, real in REAL["smacv2_random_team"].items():
        stats = run_smacv2_episodes(map_name, n_episodes)
        length, dead_enemies = stats["ep_length"].mean(), stats["dead_enemies"].mean()
        yield (
            f"| `{map_name}` | {real['epsilon']:.2f} | {length:.1f} | {real['ep_length']:.1f} "
            f"({length / real['ep_length'] - 1:+.0%}) | {dead_enemies:.2f} | {real['dead_enemies']:.2f} |"
        )


def _report_smac(n_episodes: int) -> Iterator[str]:
    yield "| Map | Real epsilon | Return | Real | Length | Real | Verdict | Scripted wins | Published |"
    yield "|---" * 9 + "|"
    for map_name in list_map_names():
        stats, real = run_episodes(map_name, n_episodes), REAL["random_team"].get(map_name)
        cells = [f"`{map_name}`", f"{real['epsilon']:.2f}" if real else ""]
        for statistic, digits in (("return", 2), ("ep_length", 1)):
            simulated = stats[statistic].mean()
            real_cell = f"{real[statistic][0]:.{digits}f} ({simulated / real[statistic][0] - 1:+.0%})" if real else ""
            cells += [f"{simulated:.{digits}f}", real_cell]
        verdict = ""
        if has_reliable_reference(map_name):
            verdict = (
                "within"
                if all(is_within_tolerance(map_name, name, stats[name]) for name in MAIN_TOLERANCES)
                else "**miss**"
            )
        published = REAL["scripted_team"].get(map_name)
        wins = run_episodes(map_name, n_episodes // 4, heuristic_ai=True)["battle_won"].mean()
        yield f"| {' | '.join([*cells, verdict, f'{wins:.0%}', '' if published is None else f'{published:.0%}'])} |"
