#!/bin/sh
# Checks all code. The argument is a build folder with the Python module and compile_commands.json.
# clang-tidy cannot read current CUDA, so CI compiles those files with warnings as errors instead.
set -eu
files() { git ls-files --cached --others --exclude-standard "$@"; }

ruff format --check .
ruff check .
# The build generates the extension's stub, and mypy looks for it beside the sources.
cp "$1/python/_core.pyi" python/hotloop/
mypy
if command -v actionlint >/dev/null; then
  actionlint
else
  echo "The GitHub workflow was not checked: that needs actionlint, or micromamba to install it."
fi
files '*.c' '*.cpp' '*.h' '*.hpp' '*.inc' '*.cu' '*.cuh' '*.cl' | xargs clang-format --dry-run -Werror
# Clang refuses the options that tell GCC how to copy memory.
commands=$(mktemp -d)
trap 'rm -r "$commands"' EXIT
sed -E 's/ -mmem(cpy|set)-strategy=[^ ]*//g' "$1/compile_commands.json" >"$commands/compile_commands.json"
# One Highway target stands for all: the code is the same. The analyzer follows only small calls,
# as it would otherwise spend most of CI's time inside templates and GoogleTest. Templates that a file
# does not use are not parsed. Clang finds deprecated calls inside GCC's own std::stable_sort, so
# those are left to the build.
# Without nvcc, the files that include CUDA's headers cannot be read.
absent='^$'
grep -q 'cuda/device.cpp' "$1/compile_commands.json" || absent='/cuda[_/]'
files '*.c' '*.cpp' | grep -v "$absent" | xargs -P "$(nproc)" -n 1 clang-tidy -p "$commands" --quiet \
  --extra-arg=-DHWY_COMPILE_ONLY_STATIC --extra-arg=-Wno-unknown-warning-option \
  --extra-arg=-Wreserved-identifier --extra-arg=-Wno-deprecated-declarations \
  --extra-arg=-fdelayed-template-parsing --extra-arg=-Wno-delayed-template-parsing-in-cxx20 \
  --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=mode=shallow
echo "Lint passed."
