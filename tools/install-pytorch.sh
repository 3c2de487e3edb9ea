#!/bin/sh
# Gives a virtual environment PyTorch, unless it has one. Usage: install-pytorch.sh VENV [PIP_WORDS...]
# With no words for pip, and micromamba at hand, it is conda-forge's CPU build: PyPI's brings CUDA.
set -eu
venv=$1
shift
python=$venv/bin/python
if [ -x "$python" ] && "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then
  exit 0
fi

if [ $# -eq 0 ] && command -v micromamba >/dev/null; then
  # That build needs conda-forge's own Python, so the environment moves onto it. One that exists
  # keeps its version of Python, and with it its packages.
  version=3.12
  [ ! -x "$python" ] || version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  echo "Installing Python $version and a CPU PyTorch from conda-forge into $venv"
  micromamba create --yes --prefix "$venv/conda" --override-channels --channel conda-forge \
    "python=$version" pytorch-cpu
  rm -f "$venv"/bin/python*
  "$venv/conda/bin/python" -m venv --system-site-packages "$venv"
else
  echo "Installing PyTorch into $venv with pip. Its default build takes several gigabytes;"
  echo "docs/development.md says how to get the CPU's."
  [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$venv"
  [ $# -gt 0 ] || set -- torch
  "$python" -m pip install "$@"
fi
