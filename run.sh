#!/usr/bin/env bash
# Train, installing what is needed on first use. The arguments are those of src/main.py.
source "$(dirname "$0")/scripts/environment.sh" requirements.txt
exec "$python" "$root/src/main.py" "$@"
