"""GraphComm, SGA-RL and their baselines for multi-agent reinforcement learning, with a built-in SMAC simulator."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphmarl.envs.pettingzoo.export import parallel_env
    from graphmarl.envs.smac.smac_adapter import SMACSim
    from graphmarl.training.policy import load_policy
    from graphmarl.training.run import evaluate, resume, train

__version__ = "0.3.0"
__all__ = ["SMACSim", "evaluate", "load_policy", "parallel_env", "resume", "train"]

# Imported on first use, so that --help is instant and the simulators need no torch.
_HOMES = {
    "SMACSim": "graphmarl.envs.smac.smac_adapter",
    "load_policy": "graphmarl.training.policy",
    "parallel_env": "graphmarl.envs.pettingzoo.export",
    **dict.fromkeys(("train", "resume", "evaluate"), "graphmarl.training.run"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphmarl' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
