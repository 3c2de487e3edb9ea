#!/bin/sh
# Builds the source distribution and the self-contained wheel into dist/. `make wheel` runs this.
set -eu
work=build/wheel
# Machine code also serves the later cards of its generation, and the PTX serves all after sm_90.
architectures='75-real;80-real;90;120-real'
most_bytes=60000000

rm -rf $work/linked $work/repaired $work/licenses
mkdir -p $work/licenses dist
# The licences of what the wheel has in compiled form.
licence_of() {
  python -c 'import importlib.metadata as m, sys
print(next(it for it in m.files(sys.argv[1]) if it.name == "LICENSE").read_text())' "$1"
}
licence_of nanobind >$work/licenses/nanobind.txt
cat /usr/share/doc/libhwy1/copyright /usr/share/common-licenses/Apache-2.0 >$work/licenses/highway.txt

python -m build --no-isolation --sdist --outdir $work/repaired
python -m build --no-isolation --wheel --outdir $work/linked -C build-dir=$work/cmake \
  -C cmake.define.HOTLOOP_CUDA=ON -C cmake.define.HOTLOOP_OPENCL=ON \
  -C "cmake.define.CMAKE_CUDA_ARCHITECTURES=$architectures" \
  -C "cmake.define.HOTLOOP_LICENSES=$PWD/$work/licenses"
# Copies Highway in, under a name of its own, and tags the wheel with the oldest system that it suits.
auditwheel repair --wheel-dir $work/repaired $work/linked/*.whl

bytes=$(cat $work/repaired/*.whl | wc -c)
if [ "$bytes" -ge $most_bytes ]; then
  echo "The wheel has $bytes bytes, and must have under $most_bytes." >&2
  exit 1
fi
tools/check-package.sh $work/repaired/*.whl
mv $work/repaired/* dist/
ls -l dist
