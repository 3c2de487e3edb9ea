add_library(hotloop_fuzz_target OBJECT arguments.cpp calls.cpp formulas.cpp)
target_link_libraries(hotloop_fuzz_target PUBLIC hotloop hotloop_warnings)

add_executable(hotloop_fuzz_seeded seeded.cpp)
target_link_libraries(hotloop_fuzz_seeded PRIVATE hotloop_fuzz_target hotloop_allocations)
add_test(NAME Fuzz.RandomCallsSucceedOrSayWhyNot COMMAND hotloop_fuzz_seeded)

if(HOTLOOP_FUZZ)
  add_executable(hotloop_fuzz)
  target_link_libraries(hotloop_fuzz PRIVATE hotloop_fuzz_target hotloop_allocations)
  target_link_options(hotloop_fuzz PRIVATE -fsanitize=fuzzer)
  # Only the checks and plans guide the fuzzer. Tracing the kernels would slow it many times.
  file(GLOB_RECURSE guides CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/src/ops/*.cpp ${PROJECT_SOURCE_DIR}/src/runtime/*.cpp
    ${PROJECT_SOURCE_DIR}/src/formulas/expr/*.cpp)
  set_property(SOURCE ${guides} TARGET_DIRECTORY hotloop
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()
