"""Orders decoded from real replays (miruyoun/PyMARL_RL_Project), issued in the simulator without correction."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmarl.envs.smac.records import FIRST_MOVE, FIRST_TARGET, MOVE_X, MOVE_Y, NO_OP, SCAN_PERIOD, STOP
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator
from graphmarl.envs.smac.spawn import generate_spawn_layouts

FIRST_ENV, REPEATS, LOOPS = np.array([0]), 4, 8
MOVES = 2 * np.array([MOVE_X, MOVE_Y]).T  # [direction, axis], in the order of "NSEW"


class ReplayResult(NamedTuple):
    same_cell: np.ndarray  # [unit]: whether it starts in its recorded cell
    errors: list[float]  # agents' distances from their recorded positions, before the first attack order
    deaths: np.ndarray  # [real or simulated, unit] loops; infinite for survivors


def replay_episode(simulator: SmacSimulator, episode: dict[str, Any]) -> ReplayResult:
    units, n_agents = simulator.units[0], simulator.info.n_agents
    simulator.reset(FIRST_ENV)
    # Replays number the enemies as they were created, which is the order of a layout.
    layouts = generate_spawn_layouts(simulator.scenario)
    layout = layouts[int(simulator.battles["rng_state"][0]) % len(layouts)]
    units[n_agents:] = layout[n_agents:]
    units["scan_delay"] = np.random.default_rng(simulator.battles["rng_state"]).integers(SCAN_PERIOD, size=len(units))
    units["scan_delay"] *= ~units["hunts"]
    units["update_order"] = np.arange(len(units))
    index = np.argsort([*episode["agent_order"], *range(n_agents, len(units))])  # by the replay's unit number
    cells = np.stack([layout["x"], layout["y"]], axis=1).astype(int)[index]
    same_cell = (cells == [unit["spawn_cell"] for unit in episode["units"]]).all(axis=1)
    simulator.run_game_loops(FIRST_ENV, np.full((1, n_agents), NO_OP), 1)

    deaths, errors, in_contact = np.full((2, len(units)), np.inf), [], False
    for loop, unit, *_ in episode["deaths"]:
        deaths[0, index[unit]] = loop
    for step, orders in enumerate(episode["steps"]):
        actions = np.full((1, n_agents), NO_OP)
        in_contact |= any(order[1] == "attack" for order in orders)
        for unit, order_type, *details in orders:
            agent = index[unit]
            if order_type == "move":
                distances = np.hypot(*(details[:2] - MOVES - units[["x", "y"]][agent].tolist()).T)
                direction = "NSEW".index(details[2]) if details[2] else distances.argmin()
                actions[0, agent] = FIRST_MOVE + direction
                errors += [distances[direction]] if step and details[2] and not in_contact else []
            else:
                actions[0, agent] = STOP if order_type == "stop" else FIRST_TARGET + index[details[0]]
                actions[0, agent] -= n_agents * (order_type == "attack")
        simulator.run_game_loops(FIRST_ENV, actions, LOOPS)
        deaths[1, (units["health"] <= 0) & np.isinf(deaths[1])] = (step + 0.5) * LOOPS
    return ReplayResult(same_cell, errors, deaths)


def report(files: list[Path]) -> Iterator[str]:
    yield "| Map | Episodes | Spawn cells | Position error | First ally dies | Real | First enemy dies | Real |"
    yield "|---" * 8 + "|"
    for file in files:
        map_name, episodes = file.name.removesuffix("_replays.json.gz"), json.loads(gzip.decompress(file.read_bytes()))
        simulator = SmacSimulator(SimulatorSettings(map_name=map_name), 1, seed=0)
        results = [replay_episode(simulator, episode) for episode in episodes["episodes"] for _ in range(REPEATS)]
        errors = [error for result in results for error in result.errors]
        cells = [f"`{map_name}`", len(results) // REPEATS, f"{np.mean([result.same_cell for result in results]):.0%}"]
        cells.append(f"{np.median(errors):.3f}" if errors else "")
        for side in np.split(np.array([result.deaths for result in results]), [simulator.info.n_agents], axis=2):
            cells += [f"{loop:.0f}".replace("inf", "never") for loop in np.median(side.min(axis=2), axis=0)[::-1]]
        yield f"| {' | '.join(map(str, cells))} |"
