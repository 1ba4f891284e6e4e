import os

import pytest
import torch
from hypothesis import settings

from graphmarl.ops.dispatch import select_cuda_implementation
from graphmarl.training.runtime import configure_numerics

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

_NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=_NEEDS_GPU)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session", autouse=True)
def _as_in_training():
    with configure_numerics():
        torch.backends.cuda.matmul.fp32_precision = "ieee"  # the oracles' tolerances are for float32
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_database_of_the_users():
    os.environ.pop("GRAPHMARL_MONGO_URL", None)


@pytest.fixture(autouse=True)
def _reset_cuda_implementation():
    select_cuda_implementation("cuda")  # an earlier test's backend may have selected another
