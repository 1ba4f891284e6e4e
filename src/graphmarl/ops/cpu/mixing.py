"""QMIX's mixing network on the CPU, with the hypernetworks' second layers in the same kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.ops.cpu.interop import KernelFunction, allocate_array, as_array, as_rows, supports_kernels
from graphmarl.ops.cpu.kernels import mixing as kernel


def hypernetwork_mixing(
    values: Tensor, embedding: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> Tensor:
    width, hidden_size = weights[1].shape
    expected_shapes = (len(embedding), len(weights[0]) // width), (len(values), 2 * (hidden_size + width))
    if (values.shape, embedding.shape) != expected_shapes or not supports_kernels(values, width, hidden_size):
        return NotImplemented
    return _Mixing.run(values, embedding, *weights[:2], *biases[:2], weights[2]) + biases[2]


class _Mixing(KernelFunction):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        inputs, weights, vectors = (tuple(map(as_rows, group)) for group in (tensors[:2], tensors[2:4], tensors[4:]))
        step_count, hidden_size = len(inputs[0]), weights[0].shape[1]
        ctx.workspace = allocate_array(kernel.CHUNK, hidden_size), np.empty(kernel.CHUNK + hidden_size, np.uint64)
        ctx.generated = tuple(allocate_array(step_count, len(weight)) for weight in weights)
        transposed_weights, out = tuple(weight.T.copy() for weight in weights), torch.empty(step_count, 1)
        kernel.forward(inputs, transposed_weights, vectors, ctx.workspace, ctx.generated, as_array(out))
        ctx.save_for_backward(*tensors)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        tensors = ctx.saved_tensors
        inputs, weights = (tuple(map(as_rows, group)) for group in (tensors[:2], (*tensors[2:4], tensors[6])))
        d_inputs = [torch.empty(array.shape) for array in inputs]
        d_weights = [torch.zeros(weight.T.shape) for weight in weights[:2]]
        d_vectors = [torch.zeros(vector.shape) for vector in tensors[4:]]
        d_generated = tuple(allocate_array(kernel.CHUNK, len(weight)) for weight in weights[:2])
        gradients = (tuple(map(as_rows, group)) for group in (d_inputs, d_weights + d_vectors))
        kernel.backward(inputs, weights, ctx.workspace, ctx.generated, d_generated, as_array(d_out), *gradients)
        return *d_inputs, *(d_weight.T.contiguous() for d_weight in d_weights), *d_vectors
