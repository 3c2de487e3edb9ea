find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

# apache-tvm-ffi is there only for its dlpack.h, and is not imported.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(HOTLOOP_DLPACK_HEADERS dlpack/dlpack.h HINTS ${tvm_ffi}/include NO_CACHE REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core SYSTEM PRIVATE ${HOTLOOP_DLPACK_HEADERS})
target_link_libraries(_core PRIVATE hotloop hotloop_warnings Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
# With a RUNPATH, the loader would pass over the interpreter's own libstdc++, as in a conda
# environment, and a library that is imported later could not have the version that it needs.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _core DESTINATION .)

nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core>
  DEPENDS _core INCLUDE_PRIVATE PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/binding/stub_patterns.txt)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION .)
