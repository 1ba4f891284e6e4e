"""Recorded 3m episodes with full states (LAMDA-RL/ODIS), replayed in the simulator."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator

N_AGENTS, HEALTH, COOLDOWN = 3, 45, 15
ALLIES, ENEMIES = slice(None, N_AGENTS), slice(N_AGENTS, None)


class Recording:
    """Each array is [episode, time, unit], allies first. Only allies have a cooldown."""

    def __init__(self, file: Path) -> None:
        with np.load(file) as data:
            state, self.actions, self.n_steps = data["state"], data["actions"].astype(np.int64), data["n_steps"]
            self.can_attack = data["avail_actions"][..., 6:].any(axis=(2, 3))
        allies, enemies = (
            values.reshape(*state.shape[:2], N_AGENTS, -1) for values in np.split(state, [12, 21], 2)[:2]
        )
        units = np.concatenate([allies[..., [0, 2, 3]], enemies], axis=2)
        self.health, self.cooldown = (units[..., 0] * HEALTH).round(), allies[..., 1] * COOLDOWN
        self.x, self.y = 16 + 28 * units[..., 1], 16 + 28 * units[..., 2]

    def make_simulator(self) -> SmacSimulator:
        """Create a battle for each episode, at simulated start positions, with the enemies in the recorded order."""
        simulator = SmacSimulator(SimulatorSettings(map_name="3m"), len(self.x), seed=0)
        simulator.reset(np.arange(len(self.x)))
        simulated = simulator.units[:, None, ENEMIES]
        distances = np.hypot(self.x[:, 0, ENEMIES, None] - simulated["x"], self.y[:, 0, ENEMIES, None] - simulated["y"])
        simulator.units[:, ENEMIES] = np.take_along_axis(simulated[:, 0], distances.argmin(axis=2), axis=1)
        return simulator


def compute_position_errors(real: Recording) -> np.ndarray:
    """[state, unit] distances from the real positions, with no correction, until an agent can first attack."""
    simulator, envs, errors = real.make_simulator(), np.arange(len(real.x)), []
    for time in range(1, real.x.shape[1]):
        envs = envs[~real.can_attack[envs, time] & (real.n_steps[envs] >= time)]
        simulator.run_game_loops(envs, real.actions[envs, time - 1], 8)
        units = simulator.units[envs]
        errors.append(np.hypot(units["x"] - real.x[envs, time], units["y"] - real.y[envs, time]))
    return np.concatenate(errors)


def predict_health(real: Recording) -> dict[str, np.ndarray]:
    """Enemy health before a step, after it, and as predicted: for each living enemy in each step of a fight.

    Each step starts from the recorded state. Facings, orders and attack timers are the simulator's own.
    """
    simulator, rows = real.make_simulator(), []
    for time in range(real.n_steps.max()):
        envs, units = np.flatnonzero(real.n_steps > time), simulator.units
        for field in ("x", "y", "health"):
            units[field][envs] = getattr(real, field)[envs, time]
        allies = units[:, ALLIES]
        winding_up = (allies["hits_left"] > 0) & (real.cooldown[:, time] == 0)  # the state shows that as 0
        allies["cooldown"] = np.where(winding_up, allies["cooldown"], real.cooldown[:, time])
        allies["hits_left"] = winding_up
        simulator.run_game_loops(envs, real.actions[envs, time], 8)
        before, after = real.health[envs, time, ENEMIES], real.health[envs, time + 1, ENEMIES]
        fighting = (before > 0) & real.can_attack[envs, time, None]
        rows.append(np.stack([before, after, units["health"][envs, ENEMIES]])[:, fighting])
    return dict(zip(("before", "after", "predicted"), np.concatenate(rows, axis=1), strict=True))


def report(file: Path) -> Iterator[str]:
    real = Recording(file)
    errors, health = compute_position_errors(real), predict_health(real)
    medians = (np.median(values) for values in (errors, errors[:, ALLIES], errors[:, ENEMIES]))
    yield "3m states, median position error before contact: {:.3f} (allies {:.3f}, enemies {:.3f})".format(*medians)
    is_correct, hit = health["predicted"] == health["after"], health["after"] < health["before"]
    yield (
        f"3m states, enemy health one step ahead: correct in {is_correct.mean():.1%} "
        f"of {len(is_correct):,} unit-steps, "
        f"and in {is_correct[hit].mean():.1%} of those with a hit. Predicting no change gets {1 - hit.mean():.1%}"
    )
