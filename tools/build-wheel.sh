#!/bin/sh
# Builds the source distribution and the self-contained wheel into dist/. `make wheel` runs this.
set -eu
work=build/wheel
toolchain=$PWD/$work/toolchain
compilers=$toolchain/bin/x86_64-conda-linux-gnu
most_bytes=60000000

# These compilers link against glibc 2.28, and CUDA 12 runs on older drivers than 13 does.
[ -d "$toolchain" ] || micromamba create --yes --quiet --prefix "$toolchain" --override-channels \
  --channel conda-forge cuda-version=12.9 cuda-nvcc-impl cuda-cudart-static gxx_linux-64=13 \
  sysroot_linux-64=2.28 opencl-headers patchelf
# They would otherwise write this folder's path into each library.
sed -i 's/-rpath [^ }]*//' "$toolchain"/lib/gcc/*/*/specs
# Highway is the system's, since conda-forge's needs a later libgcc than those systems have. It is
# copied so that the compilers see none of the system's other headers.
system=lib/x86_64-linux-gnu
(cd /usr && cp -a --parents include/hwy $system/libhwy* $system/cmake/hwy "$toolchain")
export CC="$compilers-gcc" CXX="$compilers-g++" CUDAHOSTCXX="$compilers-g++"
# Such old systems lack the C++20 library, so the wheel has a hidden copy of the parts that it uses.
export LDFLAGS='-static-libstdc++ -Wl,--exclude-libs,ALL'
export PATH="$PATH:$toolchain/bin"
CUDAARCHS=$(sed -n 's/^set(HOTLOOP_PORTABLE_ARCHITECTURES "\([^"]*\)".*/\1/p' cmake/CudaArchitectures.cmake)
export CUDAARCHS

rm -rf $work/linked $work/repaired $work/licenses
mkdir -p $work/licenses dist
# The licences of what the wheel has in compiled form.
licence_of() {
  python -c 'import importlib.metadata as m, sys
print(next(it for it in m.files(sys.argv[1]) if it.name == "LICENSE").read_text())' "$1"
}
licence_of nanobind >$work/licenses/nanobind.txt
cat /usr/share/doc/libhwy1/copyright /usr/share/common-licenses/Apache-2.0 >$work/licenses/highway.txt

# The environment's own jaxlib may have later headers than the one that pyproject.toml pins.
jaxlib=$(grep -o 'jaxlib==[0-9.]*' pyproject.toml)
[ -d "$work/$jaxlib" ] || python -m pip install --quiet --no-deps --target "$work/$jaxlib" "$jaxlib"
export PYTHONPATH="$PWD/$work/$jaxlib"

python -m build --no-isolation --sdist --outdir $work/repaired
python -m build --no-isolation --wheel --outdir $work/linked -C build-dir=$work/cmake \
  -C cmake.define.HOTLOOP_CUDA=ON -C cmake.define.HOTLOOP_OPENCL=ON \
  -C "cmake.define.CMAKE_CUDA_COMPILER=$toolchain/bin/nvcc" \
  -C "cmake.define.hwy_DIR=$toolchain/$system/cmake/hwy" \
  -C "cmake.define.HOTLOOP_OPENCL_HEADERS=$toolchain/include" \
  -C cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache -C cmake.define.CMAKE_CUDA_COMPILER_LAUNCHER=ccache \
  -C "cmake.define.HOTLOOP_LICENSES=$PWD/$work/licenses"
unset PYTHONPATH
# Copies Highway in, under a name of its own, and fails unless the wheel suits such a system.
auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir $work/repaired $work/linked/*.whl

bytes=$(cat $work/repaired/*.whl | wc -c)
if [ "$bytes" -ge $most_bytes ]; then
  echo "The wheel has $bytes bytes, and must have under $most_bytes." >&2
  exit 1
fi
tools/check-package.sh $work/repaired/*.whl
mv $work/repaired/* dist/
ls -l dist
