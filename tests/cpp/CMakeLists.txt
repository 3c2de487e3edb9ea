find_package(GTest REQUIRED)
include(GoogleTest)

# The tests' own code takes longer to optimise fully than that would save.
add_compile_options(-O1)

add_library(hotloop_support STATIC jobs.cpp support.cpp)
target_link_libraries(hotloop_support PUBLIC hotloop hotloop_warnings GTest::gtest_main)

# A shared Highway has one choice of instruction set for the process, which the tests can then set.
if(TARGET hwy::hwy)
  get_target_property(highway_type hwy::hwy TYPE)
endif()
if(highway_type STREQUAL SHARED_LIBRARY)
  target_compile_definitions(hotloop_support PRIVATE HL_CAN_CHOOSE_TARGET)
  target_link_libraries(hotloop_support PRIVATE hotloop_highway)
endif()

add_executable(hotloop_tests allocator_test.cpp arithmetic_test.cpp chunks_test.cpp
  distances_test.cpp filter_contract_test.cpp gradients_test.cpp interface_test.cpp
  kernels_test.cpp random_gradients_test.cpp rank_test.cpp search_test.cpp threads_test.cpp
  volumes_test.cpp)
target_link_libraries(hotloop_tests PRIVATE hotloop_support)
gtest_discover_tests(hotloop_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# These test parts of the library by themselves, on machines that are made up.
set(sources ${PROJECT_SOURCE_DIR}/src)
add_executable(hotloop_machine_tests process_limits_test.cpp ${sources}/core/process_limits.cpp)
target_include_directories(hotloop_machine_tests PRIVATE ${sources} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hotloop_machine_tests PRIVATE hotloop_warnings GTest::gtest_main)
if(CMAKE_CUDA_COMPILER_LOADED)
  target_sources(hotloop_machine_tests PRIVATE cuda_cards_test.cpp cuda_mock.cpp
    ${sources}/backends/gpu/cuda/device.cpp ${sources}/backends/gpu/cuda/memory.cpp)
  target_include_directories(hotloop_machine_tests SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  set(printers "formulas/expr/|gpu/expr/[^l]|gpu/expr/layout|cuda/expr/(ptx|templates)|core/view")
  target_sources(hotloop_machine_tests PRIVATE ptx_test.cpp "$<FILTER:$<TARGET_OBJECTS:hotloop>,INCLUDE,${printers}>")
  cmake_path(REPLACE_FILENAME CMAKE_CUDA_COMPILER ptxas OUTPUT_VARIABLE ptxas)
  target_compile_definitions(hotloop_machine_tests PRIVATE HL_PTXAS="${ptxas}")
endif()
target_compile_options(hotloop_machine_tests PRIVATE -O0)
gtest_discover_tests(hotloop_machine_tests DISCOVERY_MODE PRE_TEST)

find_library(HOTLOOP_OPENCL_LOADER NAMES OpenCL libOpenCL.so.1)
if(HOTLOOP_OPENCL AND HOTLOOP_OPENCL_HEADERS AND HOTLOOP_OPENCL_LOADER)
  target_sources(hotloop_tests PRIVATE opencl_queue_test.cpp)
  target_include_directories(hotloop_tests SYSTEM PRIVATE ${HOTLOOP_OPENCL_HEADERS})
  target_link_libraries(hotloop_tests PRIVATE ${HOTLOOP_OPENCL_LOADER})

  # A CPU's OpenCL driver gets compact kernels. These runs give it the unrolled ones of a GPU.
  # They are slow to compile, so they start first, and the longest tests are left out.
  gtest_discover_tests(hotloop_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    TEST_FILTER "*Small*/opencl-*Float64*:*EachFormula*:*SmallTransforms*" TEST_SUFFIX .unrolled
    PROPERTIES ENVIRONMENT HOTLOOP_OPENCL_UNROLLED=1 COST 100)

  # The Python tests compile these themselves. The target tells clang-tidy how to read them.
  add_library(c_sources OBJECT EXCLUDE_FROM_ALL exit_program.c ../python/runtime/mock_opencl.c)
  target_include_directories(c_sources SYSTEM PRIVATE ${HOTLOOP_OPENCL_HEADERS})
  target_include_directories(c_sources PRIVATE ${PROJECT_SOURCE_DIR}/include)

  # tools/prove.sh puts this folder on the library path.
  add_library(oclgrind_loader MODULE EXCLUDE_FROM_ALL oclgrind_loader.cpp)
  set_target_properties(oclgrind_loader PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY oclgrind OUTPUT_NAME OpenCL SUFFIX .so.1 CXX_VISIBILITY_PRESET default)
  target_include_directories(oclgrind_loader SYSTEM PRIVATE ${HOTLOOP_OPENCL_HEADERS})
  target_link_libraries(oclgrind_loader PRIVATE hotloop_warnings ${CMAKE_DL_LIBS})
  find_library(HOTLOOP_OCLGRIND oclgrind-rt PATH_SUFFIXES oclgrind)
  if(HOTLOOP_OCLGRIND)
    target_link_libraries(oclgrind_loader PRIVATE -Wl,--no-as-needed ${HOTLOOP_OCLGRIND})
  endif()
endif()

# These programs replace operator new, which ThreadSanitizer does not allow.
if(NOT HOTLOOP_SANITIZE MATCHES thread)
  add_library(hotloop_allocations OBJECT allocations.cpp)
  target_link_libraries(hotloop_allocations PRIVATE hotloop_warnings)
  add_executable(hotloop_allocation_tests allocations_test.cpp)
  target_link_libraries(hotloop_allocation_tests
    PRIVATE hotloop_allocations hotloop_support ${CMAKE_DL_LIBS})
  gtest_discover_tests(hotloop_allocation_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
  add_subdirectory(../fuzz fuzz)
endif()
