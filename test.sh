#!/usr/bin/env bash
# Run the tests, installing what is needed on first use. The arguments are pytest's.
source "$(dirname "$0")/scripts/environment.sh" requirements.txt requirements-dev.txt
cd "$root"
exec "$python" -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile "$@"
