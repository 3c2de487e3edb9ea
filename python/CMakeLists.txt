find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

# Finds a header in the include folder of a Python package, which is not imported.
function(find_in_package variable package header)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_path(${variable} ${header} HINTS ${folder}/include NO_CACHE REQUIRED)
  set(${variable} ${${variable}} PARENT_SCOPE)
endfunction()
find_in_package(HOTLOOP_DLPACK_HEADERS tvm_ffi dlpack/dlpack.h)
find_in_package(HOTLOOP_XLA_HEADERS jaxlib xla/ffi/api/c_api.h)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core SYSTEM PRIVATE ${HOTLOOP_DLPACK_HEADERS} ${HOTLOOP_XLA_HEADERS})
target_link_libraries(_core PRIVATE hotloop hotloop_warnings Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
# With a RUNPATH, the loader would pass over the interpreter's own libstdc++, as in a conda
# environment, and a library that is imported later could not have the version that it needs.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _core DESTINATION .)

nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core>
  DEPENDS _core INCLUDE_PRIVATE PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/binding/stub_patterns.txt)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION .)
