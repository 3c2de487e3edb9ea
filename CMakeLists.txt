cmake_minimum_required(VERSION 3.22...3.31)

file(STRINGS include/hotloop/hotloop.h version_line REGEX "define HL_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(hotloop VERSION ${version} LANGUAGES C CXX)

set(HOTLOOP_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if nvcc is found")
set(HOTLOOP_OPENCL AUTO CACHE STRING "Build the OpenCL back end: ON, OFF, or AUTO if CL/cl.h is found")
option(HOTLOOP_PYTHON "Build the Python module" OFF)
option(HOTLOOP_TESTS "Build the C++ tests and examples" OFF)
option(HOTLOOP_WERROR "Treat warnings as errors" OFF)
option(HOTLOOP_FUZZ "With the tests, build the fuzzer, which needs Clang and HOTLOOP_SANITIZE" OFF)
set(HOTLOOP_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Cuda)
include(Highway)
find_package(Threads REQUIRED)

add_library(hotloop_warnings INTERFACE)
target_compile_options(hotloop_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;$<$<BOOL:${HOTLOOP_WERROR}>:-Werror>>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra;$<$<BOOL:${HOTLOOP_WERROR}>:-Werror=all-warnings>>")

if(HOTLOOP_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${HOTLOOP_SANITIZE};-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=${HOTLOOP_SANITIZE})
endif()

add_subdirectory(src)
if(HOTLOOP_SANITIZE)
  # Clang puts a sanitizer's run-time library in the program alone.
  target_link_options(hotloop PRIVATE LINKER:-z,undefs)
  # This check keeps vectors out of registers, and the kernels then take minutes each to compile.
  # AddressSanitizer finds the same faults.
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/backends/cpu/*.cpp)
  set_property(SOURCE ${kernels} TARGET_DIRECTORY hotloop
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=object-size)
endif()
include(Install)
if(HOTLOOP_PYTHON)
  add_subdirectory(python)
endif()
if(HOTLOOP_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  # A C program would lack the C++ part of a sanitizer's run-time library.
  if(NOT HOTLOOP_SANITIZE)
    add_subdirectory(examples)
  endif()
endif()
