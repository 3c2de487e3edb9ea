# Builds the C and C++ examples against an installed hotloop:
# cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=<where hotloop is installed>
cmake_minimum_required(VERSION 3.22)
project(hotloop_examples LANGUAGES C CXX)

if(NOT TARGET hotloop::hotloop)
  find_package(hotloop REQUIRED)
endif()

add_executable(filter_c filter.c)
set_target_properties(filter_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(filter_c PRIVATE hotloop::hotloop)

add_executable(formula_c formula.c)
set_target_properties(formula_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(formula_c PRIVATE hotloop::hotloop)

add_executable(distances_cpp distances.cpp)
target_compile_features(distances_cpp PRIVATE cxx_std_17)
target_link_libraries(distances_cpp PRIVATE hotloop::hotloop)
