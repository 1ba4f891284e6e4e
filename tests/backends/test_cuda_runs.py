"""Whole runs on the CUDA backends. Without a GPU, the backends are given the CPU as their device."""

import pytest
import torch

import graphmarl
from graphmarl.backends.cuda.backend import CudaBackend
from graphmarl.backends.cuda.eager import EagerCudaBackend
from graphmarl.errors import GraphMarlError
from graphmarl.training import trainer
from tests.helpers import assert_close, call_at_step, get_tiny_settings, weights


def fail():
    raise GraphMarlError("stopped")


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("graphcomm", {"cuda_graphs": False}),
        ("graphcomm", {"cuda_graphs": True, "overlap": True}),
        ("sga", {"cuda_graphs": True}),
    ],
)
def test_a_run_resumes_exactly_and_is_evaluated_without_a_gpu(algorithm, settings, device, tmp_path, monkeypatch):
    settings = settings | get_tiny_settings(algorithm) | {"local_results_path": tmp_path, "checkpoint_seconds": 0}
    settings["use_cuda"] = device.type == "cuda"
    if device.type == "cpu":
        backend_class = CudaBackend if settings["cuda_graphs"] else EagerCudaBackend
        monkeypatch.setattr(trainer, "create_backend", lambda _, seed: backend_class(seed, device))
    uninterrupted_run = graphmarl.train(algorithm, "sc2sim", settings, quiet=True)
    call_at_step(monkeypatch, 300, fail)
    with pytest.raises(GraphMarlError, match="stopped"):
        graphmarl.train(algorithm, "sc2sim", settings, quiet=True)
    resumed_run = graphmarl.resume(uninterrupted_run.folder.with_name("2"), quiet=True)
    assert resumed_run.metrics["loss"]["values"] == uninterrupted_run.metrics["loss"]["values"]
    assert_close(weights(resumed_run), weights(uninterrupted_run), tolerance=0)
    monkeypatch.undo()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert graphmarl.evaluate(resumed_run, 4, quiet=True).status == "COMPLETED"
