# The library, its headers, and the files by which CMake and pkg-config find them. In a wheel the
# prefix is the package's own folder, so all of these are relocatable.
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(HOTLOOP_PYTHON)
  # A wheel would hold a symbolic link as a second copy, so a linker script serves -lhotloop.
  set(link_option LIBRARY NAMELINK_SKIP)
  file(GENERATE OUTPUT libhotloop.so CONTENT "INPUT($<TARGET_FILE_NAME:hotloop>)\n")
  install(FILES ${PROJECT_BINARY_DIR}/libhotloop.so TYPE LIB)
endif()
install(TARGETS hotloop EXPORT hotloop ${link_option} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/hotloop TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hotloop)
install(EXPORT hotloop NAMESPACE hotloop:: FILE hotloop-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(hotloop-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/hotloop-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/hotloop.pc.in hotloop.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/hotloop.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(HOTLOOP_LICENSES)  # a folder of them, for what a wheel bundles
  install(DIRECTORY ${HOTLOOP_LICENSES}/ DESTINATION licenses)
endif()
