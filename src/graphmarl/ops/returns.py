"""Returns of packed sequences."""

import torch
from torch import Tensor

from graphmarl.data.packing import Packing
from graphmarl.ops.dispatch import define_operation


@define_operation("cuda")
def discounted_sum(x: Tensor, decay: Tensor, packing: Packing) -> Tensor:
    """y_t = x_t + decay_t y_{t+1}, with y = x at the last row of a sequence. It has no gradient.

    `x`, `decay` and the result are [step, value]. Filler rows get arbitrary finite values.
    """
    is_last = packing.next_rows == torch.arange(len(packing), device=x.device)
    terms, decays = packing.split_by_time(x.detach()), packing.split_by_time(decay.detach() * ~is_last[:, None])
    total, totals = torch.zeros_like(terms[0]), []
    for term, factor in zip(reversed(terms), reversed(decays), strict=True):
        total = term + factor * torch.nn.functional.pad(total, (0, 0, 0, len(term) - len(total)))
        totals.append(total)
    return packing.join_times(totals[::-1])


def compute_lambda_returns(
    reward: Tensor, discount: Tensor, values: Tensor, packing: Packing, td_lambda: float
) -> Tensor:
    """G_t = r_t + discount_t ((1 - lambda) V_{t+1} + lambda G_{t+1}), with G = V at the last row of a sequence.

    Args:
        reward: [step, 1] or [step, value].
        discount: [step, 1], which is 0 where an episode terminates.
        values: [step, value], V at each row. It must not need a gradient.
        packing: The layout of the `step` axis.
        td_lambda: 0 gives one-step targets.

    Returns:
        [step, value]. The last row of a sequence, which has no transition, has an arbitrary finite value.
    """
    one_step = reward + discount * packing.select_next(values)
    if td_lambda == 0:
        return one_step
    is_transition = packing.next_rows != torch.arange(len(packing), device=values.device)
    td_errors = (one_step - values) * is_transition[:, None]
    return values + discounted_sum(td_errors, (discount * td_lambda).expand_as(values), packing)
