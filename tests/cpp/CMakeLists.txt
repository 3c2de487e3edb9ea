find_package(GTest REQUIRED)
add_executable(hotloop_tests arithmetic_test.cpp bands_test.cpp distances_test.cpp
  gradients_test.cpp interface_test.cpp kernels_test.cpp support.cpp)
target_link_libraries(hotloop_tests PRIVATE hotloop hotloop_warnings GTest::gtest_main)

# A shared Highway has one choice of instruction set for the process, which the tests can then set.
if(TARGET hwy::hwy)
  get_target_property(highway_type hwy::hwy TYPE)
endif()
if(highway_type STREQUAL SHARED_LIBRARY)
  target_compile_definitions(hotloop_tests PRIVATE HL_CAN_CHOOSE_TARGET)
  target_link_libraries(hotloop_tests PRIVATE hotloop_highway)
endif()

find_library(HOTLOOP_OPENCL_LOADER NAMES OpenCL libOpenCL.so.1)
if(HOTLOOP_OPENCL AND HOTLOOP_OPENCL_HEADERS AND HOTLOOP_OPENCL_LOADER)
  target_sources(hotloop_tests PRIVATE opencl_queue_test.cpp)
  target_include_directories(hotloop_tests SYSTEM PRIVATE ${HOTLOOP_OPENCL_HEADERS})
  target_link_libraries(hotloop_tests PRIVATE ${HOTLOOP_OPENCL_LOADER})
endif()

include(GoogleTest)
gtest_discover_tests(hotloop_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
