# Compiles the engines that take a caller's formula to PTX, for the oldest card that nvcc knows, and
# embeds the text.
set(folder backends/gpu/cuda/expr)
add_library(hotloop_templates OBJECT ${folder}/templates.cu)
set(oldest 70)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  set(oldest 75)
endif()
set_target_properties(hotloop_templates PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES ${oldest}-virtual)
target_include_directories(hotloop_templates PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hotloop_templates PRIVATE hotloop_warnings)
target_compile_options(hotloop_templates PRIVATE --expt-relaxed-constexpr -Wno-deprecated-gpu-targets)

set(text ${CMAKE_CURRENT_BINARY_DIR}/templates.ptx)
add_custom_command(OUTPUT ${text} DEPENDS hotloop_templates $<TARGET_OBJECTS:hotloop_templates>
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:hotloop_templates> ${text})
set_source_files_properties(${folder}/templates.cpp PROPERTIES OBJECT_DEPENDS ${text}
  COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_BINARY_DIR})
