#!/usr/bin/env bash
# On a machine with a GPU: test the Triton kernels and both CUDA backends, then time the kernels and whole runs.
source "$(dirname "$0")/environment.sh" requirements.txt requirements-dev.txt
cd "$root"
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no GPU.")'
"$python" -m pytest -q --numprocesses=8 tests/ops tests/backends -k "[cuda or tf32 or cuda_graph"
./benchmark.sh --only operations --only cuda
