#!/bin/sh
# Runs the C++ tests under a checker, or on another processor, and fails at any finding.
#   address    AddressSanitizer, with its leak check, and UndefinedBehaviorSanitizer
#   fuzz       libFuzzer on the C interface, with the same two, for FUZZ_SECONDS (300)
#   thread     ThreadSanitizer
#   oclgrind   the OpenCL kernels in a simulator that finds races and stray accesses
#   neon       the CPU's kernels on 64-bit ARM, in QEMU
# Each installs what it needs, and builds under build/, JOBS (2) at a time.
set -eu
cd "$(dirname "$0")/.."
jobs=${JOBS:-2}
clang_packages="clang libclang-rt-dev llvm pocl-opencl-icd"

fail() {
  echo "$1" >&2
  exit 1
}

need() {
  tools/install-packages.sh g++ cmake ninja-build libhwy-dev libgtest-dev opencl-c-headers \
    ocl-icd-libopencl1 "$@"
}

# build PRESET TARGET...
build() {
  preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING >/dev/null
  cmake --build "build/$preset" --parallel "$jobs" --target "$@"
}

prove_address() {
  need $clang_packages
  build address all
  export HOTLOOP_REQUIRE=opencl UBSAN_OPTIONS=print_stacktrace=1
  cd build/address/tests/cpp
  fuzz/hotloop_fuzz_seeded
  # PoCL leaks when it compiles a kernel. Excusing it also hides a lost buffer, so the last run,
  # which finds its kernels in PoCL's cache, excuses nothing.
  echo leak:libpocl.so >leaks.txt
  LSAN_OPTIONS=suppressions=leaks.txt ./hotloop_tests --gtest_filter='-*/cuda'
  LSAN_OPTIONS=suppressions=leaks.txt ./hotloop_allocation_tests
  ./hotloop_allocation_tests --gtest_filter='*/opencl'
}

prove_fuzz() {
  need $clang_packages
  build address hotloop_fuzz
  mkdir -p build/address/corpus
  UBSAN_OPTIONS=print_stacktrace=1 build/address/tests/cpp/fuzz/hotloop_fuzz build/address/corpus \
    -max_total_time="${FUZZ_SECONDS:-300}" -max_len=256 -len_control=0 -timeout=20 \
    -artifact_prefix=build/address/ -print_final_stats=1
}

prove_thread() {
  need $clang_packages
  build thread hotloop_tests
  # ThreadSanitizer needs fixed addresses on recent kernels.
  HOTLOOP_REQUIRE=opencl TSAN_OPTIONS=halt_on_error=1 setarch -R \
    build/thread/tests/cpp/hotloop_tests --gtest_filter='-*/cuda'
}

# simulate NAME TESTS OCLGRIND_OPTION...
simulate() {
  echo "Simulating $1"
  tests=$2
  shift 2
  # A cached program would keep the build options of another simulation.
  rm -rf "$folder/cache"
  HOTLOOP_CACHE_DIR=$folder/cache HOTLOOP_REQUIRE=opencl SOURCES_LOG=$folder/sources.log \
    LD_LIBRARY_PATH=$folder \
    oclgrind --check-api --data-races --num-threads "$jobs" \
    --log "$folder/findings.log" "$@" build/oclgrind/tests/cpp/hotloop_tests --gtest_filter="$tests"
  # Oclgrind's exit status says nothing of what it found.
  [ ! -s "$folder/findings.log" ] || fail "$(head -n 100 "$folder/findings.log")"
}

prove_oclgrind() {
  need oclgrind
  build oclgrind hotloop_tests oclgrind_loader
  folder=$PWD/build/oclgrind/tests/cpp/oclgrind
  rm -f "$folder"/*.log
  filters='*SmallFiltersOfEachKindAreRightInFloat32/opencl'
  smallest='*NaNWithin*/opencl:*Interleaved*/opencl:*SmallTriangles*/opencl:*Refused*/opencl'
  # For these, the optimiser picks 128-bit integers and an instruction that Oclgrind lacks.
  wide='*SmallCallsOfEachFormulaAreRightInFloat64/opencl:*SmallSumsOfWideIntegers*/opencl'
  simulate "a GPU with 48 KB of local memory" "*Small*/opencl:*Ranks*/opencl-$wide" \
    --local-mem-size 49152
  simulate "a GPU, on 64-bit integers" "$wide" --build-options -cl-opt-disable
  simulate "a GPU with 32 KB" "$filters" --local-mem-size 32768
  (
    export SIMULATE_PLAIN_CPU=1
    simulate "a CPU without float64" "$filters:$smallest" \
      --disable-pch --build-options -cl-ext=-cl_khr_fp64
  )
  # Oclgrind lacks the instructions that the optimiser picks for saturation, and cannot follow
  # uninitialised values through optimised code.
  (
    for test in ShortRows Blend PaddedFrames CopiesConvert SmallMatrices SmallTransformsAdd \
      SmallFiltersOmit; do
      smallest="$smallest:*$test*/opencl"
    done
    export FRESH_BUFFERS=1
    simulate "a GPU, without optimisation" "$smallest" --uninitialized --build-options -cl-opt-disable
  )
  # No search that a simulator can bear is large enough for a GPU's screen or tree.
  shortcuts='centr|collect|drop_self|found|gather_failed|pairs|rank|rounding|scores|screen|tree|unpack'
  for path in $(find src/backends/gpu -path '*/kernels/*.h' -o -name '*.cl' |
    grep -vE "distance/kernels/($shortcuts)"); do
    grep -qF "\"${path#src/}\"" "$folder/sources.log" || fail "No test reached $path"
  done
  programs=$(grep -cF '#line 1 "backends/gpu/opencl/dialect.cl"' "$folder/sources.log")
  echo "The kernels have run in $programs programs."
}

# The packages for ARM stay out of the system's own.
unpack_for_arm() (
  mkdir -p build/arm64/apt/partial
  cd build/arm64
  set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Status=/dev/null \
    -o Dir::State::Lists="$PWD/apt" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)"
  apt-get "$@" update
  apt-get "$@" download libgtest-dev libhwy-dev '?name(^libhwy1)?architecture(arm64)'
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  rm -r apt ./*.deb
)

prove_neon() {
  need g++-aarch64-linux-gnu qemu-user
  [ -d build/arm64/usr ] || unpack_for_arm
  build neon hotloop_tests
  set -- qemu-aarch64 -L /usr/aarch64-linux-gnu build/neon/tests/cpp/hotloop_tests
  "$@" --gtest_list_tests | grep -q /cpu_NEON || fail "No test runs on NEON"
  "$@" --gtest_filter='-*/cuda:*/opencl'
}

case ${1:-} in
address | fuzz | thread | oclgrind | neon) "prove_$1" ;;
*)
  echo "usage: $0 address|fuzz|thread|oclgrind|neon" >&2
  exit 2
  ;;
esac
echo "Nothing was found."
