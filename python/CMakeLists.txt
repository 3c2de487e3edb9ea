find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

# apache-tvm-ffi is there only for its dlpack.h, and is not imported.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(HOTLOOP_DLPACK_HEADERS dlpack/dlpack.h HINTS ${tvm_ffi}/include NO_CACHE REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/direct.cpp binding/gil.cpp binding/module.cpp binding/view.cpp)
target_include_directories(_core SYSTEM PRIVATE ${HOTLOOP_DLPACK_HEADERS})
target_link_libraries(_core PRIVATE hotloop hotloop_warnings Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
install(TARGETS _core DESTINATION .)
