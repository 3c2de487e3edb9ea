# Each target installs what it needs, and says what that is. docs/development.md describes them.
PYTHON ?= python3
PREFIX ?= /usr/local
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
BUILD := build/python
JOBS ?= 2
# What to ask pip for in place of the default PyTorch: see docs/development.md.
TORCH ?=
# Options for CMake, such as -DHOTLOOP_CUDA=OFF. pip's build reads them from the environment.
export CMAKE_ARGS ?=

SYSTEM_PACKAGES := g++ cmake ninja-build pkg-config python3-dev python3-venv libhwy-dev \
	opencl-c-headers ocl-icd-libopencl1 pocl-opencl-icd libgtest-dev
LINT_PACKAGES := clang-format clang-tidy
# This file exists while $(VENV) imports hotloop from the checkout.
EDITABLE := $(VENV)/editable

# $(call build,EXTRAS): builds the package and the C++ tests, and installs the package in $(VENV).
# That stays on this machine, so with no GPU in sight one CUDA architecture will do.
build = rm -f $(EDITABLE) && $(BIN)/pip install --no-compile --no-build-isolation \
	-C build-dir=$(BUILD) -C cmake.define.HOTLOOP_TESTS=ON \
	-C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON -C cmake.define.HOTLOOP_PORTABLE_ARCHITECTURES=90 \
	-C cmake.define.HOTLOOP_WERROR=$(if $(CI),ON,OFF) '.[$(1)]'

.PHONY: demo test dev quick bench lint wheel floors install clean system-packages build-tools pytorch
.NOTPARALLEL:

demo: build-tools
	$(call build,demo)
	$(BIN)/hotloop demo

test: pytorch build-tools
	$(call build,test)
	$(BIN)/python -c 'import hotloop.torch'  # or else its tests would be skipped
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel $(JOBS)
	$(BIN)/python -m pytest -m 'not alone' --numprocesses $(JOBS) --dist worksteal
	$(BIN)/python -m pytest -m alone

# Compiles what has changed, and puts the result beside the Python sources.
dev: $(EDITABLE)
	cmake --preset editable --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python $(CMAKE_ARGS)
	cmake --build --preset editable
	cmake --install build/editable

# pip installs only the dependencies, the command and a link to the sources.
$(EDITABLE): pyproject.toml
	$(MAKE) pytorch build-tools
	@tools/install-packages.sh ccache
	$(BIN)/pip install --no-build-isolation -C wheel.cmake=false -C editable.mode=inplace \
		--editable '.[test]'
	touch $@

quick: dev
	ctest --preset quick --parallel $(JOBS)
	$(BIN)/python -m pytest --quick --numprocesses $(JOBS) --dist worksteal

bench: build-tools
	$(call build,bench)
	$(BIN)/hotloop bench

lint: build-tools
	@tools/install-packages.sh $(LINT_PACKAGES)
	@tools/install-linters.sh $(CURDIR)/$(VENV)
	$(call build,lint)
	PATH=$(BIN):$$PATH tools/lint.sh $(BUILD)

# For the Python of $(VENV). It needs micromamba, for the compilers.
wheel: build-tools
	@tools/install-packages.sh ccache
	$(BIN)/pip install --quiet --upgrade build auditwheel
	PATH=$(BIN):$$PATH PYTHON=python tools/build-wheel.sh

# Tests the oldest Python, NumPy, PyTorch and JAX that pyproject.toml allows. It needs micromamba.
floors: system-packages
	tools/check-floors.sh

# The C library and its headers, with no Python.
install: system-packages
	cmake --preset library
	cmake --build --preset library
	cmake --install build/library --prefix $(PREFIX)

clean:
	rm -rf build dist $(VENV) $(addprefix python/hotloop/,_core.* include lib)

system-packages:
	@tools/install-packages.sh $(SYSTEM_PACKAGES)

pytorch: system-packages
	@PYTHON=$(PYTHON) tools/install-pytorch.sh $(CURDIR)/$(VENV) $(TORCH)

build-tools: system-packages
	@test -x $(BIN)/pip || { echo "Creating the virtual environment $(VENV)"; $(PYTHON) -m venv $(VENV); }
	$(BIN)/pip install --quiet 'pip>=23.1' 'scikit-build-core>=0.11' 'nanobind>=3.0,<4' \
		'numpy>=2' apache-tvm-ffi 'jaxlib>=0.8'
