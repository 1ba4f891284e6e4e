"""One step of a GRU on the CPU, as sequences of length 1."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphmarl.data.packing import Packing
from graphmarl.ops.recurrent import gru

CHUNK_ROWS = 1280  # so that a chunk's gates stay in the CPU cache


def gru_cell(x: Tensor, state: Tensor, weights: Sequence[Tensor]) -> Tensor:
    chunk_steps = max(CHUNK_ROWS // x.shape[1], 1)
    if len(x) <= chunk_steps:
        return gru(x, Packing.for_single_step(len(x), x.device), state, weights)
    chunks = zip(x.split(chunk_steps), state.split(chunk_steps), strict=True)
    return torch.cat([gru_cell(inputs, states, weights) for inputs, states in chunks])
