# The sources of a back end, which has the same file names as the others.
function(add_backend name extension)
  foreach(file IN ITEMS backend copy elementwise filter ${ARGN})
    target_sources(hotloop PRIVATE backends/${name}/${file}.${extension})
  endforeach()
endfunction()

add_library(hotloop SHARED
  api/arithmetic.cpp api/arrays.cpp api/bands.cpp api/boxes.cpp api/call.cpp api/devices.cpp
  api/distance.cpp api/distance_gradient.cpp api/elementwise.cpp api/entry.cpp api/exit.cpp
  api/filter.cpp
  api/filter_gradient.cpp api/filter_run.cpp api/gaussian.cpp api/gaussian_taps.cpp api/gradient.cpp
  api/halo.cpp api/image.cpp api/method.cpp api/metric.cpp api/missing.cpp api/planner.cpp
  api/neighbours.cpp api/passes.cpp api/placement.cpp api/room.cpp api/staging.cpp
  api/statistics.cpp api/transfer.cpp api/view.cpp api/weights.cpp
  backends/context.cpp backends/gpu/distance.cpp backends/gpu/fft.cpp backends/gpu/filter.cpp
  backends/gpu/nearest.cpp backends/gpu/pixelwise.cpp backends/gpu/shared_memory.cpp)
# GCC would copy and clear each View with x86's string instructions, which take long to start. That
# is a third of a small call.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  get_target_property(api_sources hotloop SOURCES)
  set_source_files_properties(${api_sources} PROPERTIES COMPILE_OPTIONS
    "-mmemcpy-strategy=vector_loop:512:noalign,libcall:-1:noalign;-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign")
endif()
add_library(hotloop::hotloop ALIAS hotloop)
target_include_directories(hotloop
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(hotloop PRIVATE hotloop_warnings Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: worker threads outlive any dlclose.
target_link_options(hotloop PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined
  LINKER:-z,nodelete)
# The ABI only grows, so the name carries no version. That also spares a wheel the symbolic links.
set_target_properties(hotloop PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map INSTALL_RPATH_USE_LINK_PATH ON)

add_backend(cpu cpp
  batches cdist fft filter_gradient nearest pages paired pixelwise pool prepare slopes tiles)
# GCC vectorises a choice between floats only if it may compute both. No value changes.
set_source_files_properties(backends/cpu/elementwise.cpp backends/cpu/fft.cpp backends/cpu/pixelwise.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
target_link_libraries(hotloop PRIVATE hotloop_highway)

if(CMAKE_CUDA_COMPILER_LOADED)
  add_backend(cuda cu cdist distance fft filter_gradient link neighbours pixelwise repair slopes)
  set_target_properties(hotloop PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(hotloop PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>")
else()
  target_sources(hotloop PRIVATE backends/cuda/absent.cpp)
endif()

if(HOTLOOP_OPENCL)
  find_path(HOTLOOP_OPENCL_HEADERS CL/cl.h)
endif()
if(HOTLOOP_OPENCL AND HOTLOOP_OPENCL_HEADERS)
  add_backend(opencl cpp distance driver link programs)
  target_include_directories(hotloop SYSTEM PRIVATE ${HOTLOOP_OPENCL_HEADERS})
  include(Embed)
  file(GLOB embedded CONFIGURE_DEPENDS backends/geometry.h formulas/*.h backends/gpu/*.h
    backends/gpu/kernels/*.h backends/opencl/kernels/*.cl)
  embed_files(${CMAKE_CURRENT_BINARY_DIR}/opencl_sources.inc ${embedded})
elseif(HOTLOOP_OPENCL AND NOT HOTLOOP_OPENCL STREQUAL "AUTO")
  message(FATAL_ERROR "HOTLOOP_OPENCL is on, but CL/cl.h was not found. Install opencl-c-headers.")
else()
  message(STATUS "hotloop: building without OpenCL")
  target_sources(hotloop PRIVATE backends/opencl/absent.cpp)
endif()
