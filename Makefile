# make demo, make test: each installs what it needs, and says what that is.
PYTHON ?= python3
PREFIX ?= /usr/local
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
BUILD := build/python
JOBS ?= 2
# What to ask pip for in place of the default PyTorch: see docs/development.md.
TORCH ?=

SYSTEM_PACKAGES := g++ cmake ninja-build pkg-config python3-dev python3-venv libhwy-dev \
	opencl-c-headers ocl-icd-libopencl1 pocl-opencl-icd libgtest-dev
LINT_PACKAGES := clang-format clang-tidy

# $(call build,EXTRAS): builds the package and the C++ tests, and installs the package in $(VENV).
build = $(BIN)/pip install --no-build-isolation -C build-dir=$(BUILD) \
	-C cmake.define.HOTLOOP_TESTS=ON -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON \
	-C cmake.define.HOTLOOP_WERROR=$(if $(CI),ON,OFF) '.[$(1)]'

.PHONY: demo test bench lint wheel install clean system-packages build-tools pytorch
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

bench: build-tools
	$(call build,bench)
	$(BIN)/hotloop bench

lint: build-tools
	@tools/install-packages.sh $(LINT_PACKAGES)
	$(call build,lint)
	PATH=$(BIN):$$PATH tools/lint.sh $(BUILD)

# For the Python of $(VENV). It needs nvcc 12.8 or later.
# Debian 12's patchelf is too old for later auditwheels.
wheel: build-tools
	@tools/install-packages.sh patchelf
	$(BIN)/pip install --quiet build 'auditwheel>=6,<6.5'
	PATH=$(BIN):$$PATH PYTHON=python tools/build-wheel.sh

# The C library and its headers, with no Python.
install: system-packages
	cmake --preset library
	cmake --build --preset library
	cmake --install build/library --prefix $(PREFIX)

clean:
	rm -rf build dist $(VENV)

system-packages:
	@tools/install-packages.sh $(SYSTEM_PACKAGES)

pytorch: system-packages
	@PYTHON=$(PYTHON) tools/install-pytorch.sh $(CURDIR)/$(VENV) $(TORCH)

build-tools: system-packages
	@test -x $(BIN)/pip || { echo "Creating the virtual environment $(VENV)"; $(PYTHON) -m venv $(VENV); }
	$(BIN)/pip install --quiet 'pip>=23.1' 'scikit-build-core>=0.11' 'nanobind>=3.0,<4' \
		'numpy>=2' apache-tvm-ffi
