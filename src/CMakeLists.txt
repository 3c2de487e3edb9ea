# Adds the library's sources that match some patterns.
function(add_sources)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/(absent\\.cpp|templates\\.cu)$")
  target_sources(hotloop PRIVATE ${sources})
endfunction()

file(GLOB shared_by_backends CONFIGURE_DEPENDS backends/*.cpp backends/gpu/*.cpp)
add_library(hotloop SHARED ${shared_by_backends})
add_sources(core/*.cpp runtime/*.cpp ops/*.cpp backends/gpu/filter/*.cpp backends/gpu/distance/*.cpp)
# GCC would copy and clear each View with x86's string instructions, which take long to start. That
# is a third of a small call.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  get_target_property(host_sources hotloop SOURCES)
  set_source_files_properties(${host_sources} PROPERTIES COMPILE_OPTIONS
    "-mmemcpy-strategy=vector_loop:512:noalign,libcall:-1:noalign;-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign")
endif()
add_sources(formulas/expr/*.cpp backends/gpu/expr/*.cpp)
add_library(hotloop::hotloop ALIAS hotloop)
target_include_directories(hotloop
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(hotloop PRIVATE hotloop_warnings Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: worker threads outlive any dlclose.
target_link_options(hotloop PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined
  LINKER:-z,nodelete)
# Raise SOVERSION with any change to hotloop.h but an addition.
set_target_properties(hotloop PROPERTIES SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map INSTALL_RPATH_USE_LINK_PATH ON)

# The selecting networks that the CPU's and CUDA's kernels include are printed by a program.
add_library(hotloop_networks OBJECT
  formulas/filter/networks/built_in.cpp formulas/filter/networks/networks.cpp)
target_include_directories(hotloop_networks
  PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hotloop_networks PUBLIC hotloop_warnings)
add_executable(hotloop_print_networks formulas/filter/networks/print.cpp)
target_link_libraries(hotloop_print_networks PRIVATE hotloop_networks)
add_custom_command(OUTPUT built_in_networks.h DEPENDS hotloop_print_networks
  COMMAND hotloop_print_networks built_in_networks.h)
target_sources(hotloop PRIVATE built_in_networks.h $<TARGET_OBJECTS:hotloop_networks>)

add_sources(backends/cpu/*.cpp)
# GCC vectorises a choice between floats only if it may compute both. No value changes.
set_source_files_properties(backends/cpu/elementwise/elementwise.cpp backends/cpu/filter/fft.cpp
  backends/cpu/filter/pixelwise.cpp backends/cpu/expr/functions.cpp backends/cpu/expr/tiles.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
target_link_libraries(hotloop PRIVATE hotloop_highway)

if(CMAKE_CUDA_COMPILER_LOADED)
  add_sources(backends/gpu/cuda/*.cu backends/gpu/cuda/*.cpp)
  target_include_directories(hotloop SYSTEM PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>")
  set_target_properties(hotloop PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(hotloop PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Wno-deprecated-gpu-targets>")
  include(PtxTemplates)
  # Code for sm_90a may use warpgroups. It runs on no later card, so it is built as well as sm_90.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)90(-real)?(;|$)")
    set_source_files_properties(backends/gpu/cuda/distance/products.cu
      backends/gpu/cuda/distance/screen.cu PROPERTIES COMPILE_OPTIONS "-gencode=arch=compute_90a,code=sm_90a")
  endif()
else()
  target_sources(hotloop PRIVATE backends/gpu/cuda/absent.cpp)
endif()

if(HOTLOOP_OPENCL)
  find_path(HOTLOOP_OPENCL_HEADERS CL/cl.h)
endif()
if(HOTLOOP_OPENCL AND HOTLOOP_OPENCL_HEADERS)
  add_sources(backends/gpu/opencl/*.cpp)
  target_include_directories(hotloop SYSTEM PRIVATE ${HOTLOOP_OPENCL_HEADERS})
  include(Embed)
  file(GLOB_RECURSE embedded CONFIGURE_DEPENDS *.h *.cl)
  embed_files(${CMAKE_CURRENT_BINARY_DIR}/opencl_sources.inc ${embedded})
elseif(HOTLOOP_OPENCL AND NOT HOTLOOP_OPENCL STREQUAL "AUTO")
  message(FATAL_ERROR "HOTLOOP_OPENCL is on, but CL/cl.h was not found. Install opencl-c-headers.")
else()
  message(STATUS "hotloop: building without OpenCL")
  target_sources(hotloop PRIVATE backends/gpu/opencl/absent.cpp)
endif()
