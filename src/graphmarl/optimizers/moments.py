"""What all optimizers that divide by a root mean square share."""

import torch
from torch.optim import Optimizer

BETA1 = 0.9


def clamp_second_moments(optimizer: Optimizer, *_: object) -> None:
    """Keep running mean squares out of the range where a CPU's square root takes 10 to 40 times as long.

    That is zero and the subnormals. The root of the lower bound is lost to rounding when eps is added.
    """
    states = optimizer.state.values()
    if moments := [state[key] for state in states for key in ("square_avg", "exp_avg_sq") if key in state]:
        torch._foreach_clamp_min_(moments, (optimizer.defaults["eps"] * 1e-8) ** 2)
