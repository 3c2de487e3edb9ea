#!/bin/sh
# Tests hotloop on the oldest Python and libraries that pyproject.toml allows. `make floors` runs this.
# Usage: check-floors.sh [WHEEL], where the wheel is for that Python. Otherwise it builds the checkout.
set -eu
prefix=$PWD/build/floors/environment
python=$prefix/bin/python
floor_of() { sed -n "s/.*\"$1>=\([0-9.]*\)\".*/\1/p" pyproject.toml | head -n 1; }

[ -d "$prefix" ] || micromamba create --yes --quiet --prefix "$prefix" --override-channels \
  --channel conda-forge pip "python=$(floor_of '')" "numpy=$(floor_of numpy).0" \
  "pytorch-cpu=$(floor_of torch)"
pins="numpy==$(floor_of numpy).0.*"
for name in threadpoolctl pillow imagecodecs tifffile rich scikit-learn jax; do
  pins="$pins $name==$(floor_of $name).*"
done
"$python" -m pip uninstall --quiet --yes hotloop
# shellcheck disable=SC2086  # the list is meant to split
"$python" -m pip install --quiet -C build-dir=build/floors/cmake -C cmake.define.HOTLOOP_CUDA=OFF \
  "${1:-.}[test]" $pins
"$python" -c 'import sys, numpy, torch; print(sys.version, numpy.__version__, torch.__version__)'
export PATH="$prefix/bin:$PATH"
"$python" -m pytest --quick --numprocesses 2 --dist worksteal
"$python" -m pytest --numprocesses 2 --dist worksteal -k 'not opencl' \
  tests/python/frameworks/test_[jt]*.py
