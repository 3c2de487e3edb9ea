# Writes `{"path", "text"},` for each of the files to `output`, and again whenever one changes.
# A path is relative to the current source folder, as it is in an #include.
function(embed_files output)
  set(rows "")
  foreach(path IN LISTS ARGN)
    file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${path})
    file(READ ${path} text)
    string(APPEND rows "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE ${output}.new "${rows}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
endfunction()
