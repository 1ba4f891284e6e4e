"""Relational graph convolution by agent type on the CPU."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphmarl.jit import Arrays
from graphmarl.ops.cpu.interop import (
    KernelFunction,
    allocate_array,
    as_array,
    as_rows,
    as_weight_array,
    supports_kernels,
)
from graphmarl.ops.cpu.kernels import relational as kernel
from graphmarl.ops.weight_cache import cache_by_weights


def type_convolution(
    x: Tensor, alive: Tensor, agent_types: Tensor, weight: Tensor, root: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    if x.shape != (*alive.shape, root.shape[0]) or not supports_kernels(x, *root.shape):
        return NotImplemented
    step_types, max_peers = np.empty(alive.shape, np.int64), np.zeros(weight.shape[0], np.int64)
    step_types[:] = agent_types.numpy()
    if not kernel.count_max_peers(step_types, max_peers):
        return NotImplemented
    first_cases, self_coefficients = _enumerate_cases(tuple(max_peers.tolist()))
    self_weight = _compute_self_weight(weight, root, self_coefficients)
    return _Convolution.run((as_array(alive), step_types, first_cases), relu, x, weight, self_weight, bias)


@functools.lru_cache(maxsize=1024)
@torch.inference_mode(False)
def _enumerate_cases(max_peers: tuple[int, ...]) -> tuple[np.ndarray, Tensor]:
    """Return each type's first case, and the [case, type] coefficients of the same-type weights in the self weights."""
    blocks = torch.block_diag(*(1 / torch.arange(1, count + 1)[:, None] for count in max_peers))
    return np.cumsum((1, *max_peers[:-1])), nn.Parameter(nn.functional.pad(blocks, (0, 0, 1, 0)), requires_grad=False)


@cache_by_weights
def _compute_self_weight(weight: Tensor, root: Tensor, self_coefficients: Tensor) -> Tensor:
    same_type_weight = weight.flatten(0, 1)[:: len(weight) + 1].flatten(1)
    return torch.addmm(root.flatten(), self_coefficients, same_type_weight, alpha=-1).view(-1, *root.shape)


class _Convolution(KernelFunction):
    @staticmethod
    def forward(ctx: Any, teams: Arrays, relu: bool, x: Tensor, *parameters: Tensor) -> Tensor:
        weight, self_weight, bias = map(as_weight_array, parameters)
        (step_count, agent_count, _), (_, type_count, feature_count, width) = x.shape, weight.shape
        chunk_size = min(kernel.CHUNK, step_count)
        shapes = (chunk_size, type_count), (chunk_size, agent_count), len(self_weight) + 2
        sorting = tuple(np.empty(shape, np.int64) for shape in shapes)
        workspace = (
            allocate_array(type_count, chunk_size, feature_count),
            allocate_array(chunk_size * agent_count, feature_count),
            allocate_array(2, type_count, chunk_size, width),
            allocate_array(chunk_size * agent_count, width),
        )
        out_rows = allocate_array(step_count * agent_count, width)
        kernel.forward(teams, as_rows(x), (weight, self_weight, bias[None]), relu, sorting, workspace, out_rows)
        out = torch.from_numpy(out_rows.reshape(step_count, agent_count, width))
        ctx.save_for_backward(x, out if relu else None, *parameters)
        ctx.teams, ctx.sorting, ctx.workspace = teams, sorting, workspace
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, out, *parameters), d_rows = ctx.saved_tensors, as_rows(d_out)
        tensors = as_rows(x), d_rows if out is None else as_rows(out), d_rows
        transposed_weights = tuple(as_array(weight.mT) for weight in parameters[:2])
        d_x, d_parameters = torch.empty(x.shape), [torch.zeros(parameter.shape) for parameter in parameters]
        gradients = as_rows(d_x), *map(as_array, d_parameters[:2]), as_rows(d_parameters[2])
        kernel.backward(ctx.teams, tensors, transposed_weights, out is not None, ctx.sorting, ctx.workspace, gradients)
        return None, None, d_x, *d_parameters
