#!/bin/sh
# Gives a virtual environment conda-forge's actionlint and clang-tidy, if there is micromamba to
# fetch them. Debian has no actionlint, and its clang-tidy takes twice as long, since versions
# before 22 also search the system's headers. clang-22 holds the compiler's own headers.
# Usage: install-linters.sh VENV
set -eu
venv=$1
if [ -x "$venv/bin/clang-tidy" ] || ! command -v micromamba >/dev/null; then
  exit 0
fi
echo "Installing actionlint and clang-tidy from conda-forge into $venv"
micromamba create --quiet --yes --prefix "$venv/linters" --override-channels \
  --channel conda-forge actionlint clang-tools=22 clang-22
ln -sf ../linters/bin/actionlint ../linters/bin/clang-tidy "$venv/bin/"
