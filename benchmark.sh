#!/usr/bin/env bash
# Print the figures of docs/performance.md, or with --help the ways to those of docs/simulator.md.
source "$(dirname "$0")/scripts/environment.sh" requirements.txt
cd "$root"
PYTHONPATH=src exec "$python" -m benchmarks "$@"
