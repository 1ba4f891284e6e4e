# Sourced with requirement files as arguments. Makes .venv if need be, installs those files
# when they are new or changed, and sets $root (the checkout) and $python.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 14))'; }

if [ ! -x "$root/.venv/bin/pip" ]; then
  if ! is_new_enough "${PYTHON:-python3}"; then
    echo "graphmarl needs Python 3.14 or newer. Name one, as in: PYTHON=python3.14 $0" >&2
    exit 1
  fi
  "${PYTHON:-python3}" -m venv "$root/.venv"
elif ! is_new_enough "$python"; then
  echo "graphmarl needs Python 3.14 or newer. Delete $root/.venv, which has an older one, and run this again." >&2
  exit 1
fi

install_requirements() {  # a file, then options for pip
  if ! cmp -s "$root/$1" "$root/.venv/$1"; then
    echo "Installing $1 into .venv. The first time takes a few minutes." >&2
    "$python" -m pip install --quiet --requirement "$root/$1" "${@:2}" >&2
    cp "$root/$1" "$root/.venv/$1"
  fi
}

for requirements in "$@"; do
  install_requirements "$requirements"
done
