#!/bin/sh
# Gives a virtual environment conda-forge's actionlint, if there is micromamba to fetch it.
# Debian does not package it, and PyPI's wrapper downloads it from elsewhere.
# Usage: install-actionlint.sh VENV
set -eu
venv=$1
if [ -x "$venv/bin/actionlint" ] || command -v actionlint >/dev/null ||
  ! command -v micromamba >/dev/null; then
  exit 0
fi
echo "Installing actionlint from conda-forge into $venv"
micromamba create --quiet --yes --prefix "$venv/actionlint" --override-channels \
  --channel conda-forge actionlint
ln -s ../actionlint/bin/actionlint "$venv/bin/actionlint"
