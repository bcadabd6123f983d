# What the wheel adds to install.cmake. The prefix is the folder of the package `plait`.
install(TARGETS plait_python DESTINATION .)
set_target_properties(plait_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

# A wheel holds no symbolic links, so the library has one file, and a script points the linker to it.
set_property(TARGET plait PROPERTY VERSION)
file(GENERATE OUTPUT libplait.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:plait>)\n")
install(CODE "file(REMOVE \"\${CMAKE_INSTALL_PREFIX}/lib/libplait.so\")")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libplait.so DESTINATION lib)

# The libraries that it needs come along, under the names that the loader asks for.
set_target_properties(plait PROPERTIES INSTALL_RPATH "$ORIGIN")
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES $<TARGET_FILE:plait> RESOLVED_DEPENDENCIES_VAR needed
       PRE_INCLUDE_REGEXES sodium jansson PRE_EXCLUDE_REGEXES .)
  foreach(library ${needed})
    get_filename_component(name ${library} NAME)
    file(REAL_PATH ${library} contents)
    file(INSTALL ${contents} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib RENAME ${name})
  endforeach()
]])
file(GLOB licences /usr/share/doc/libsodium[0-9]*/copyright /usr/share/doc/libjansson[0-9]*/copyright
     /usr/share/licenses/libsodium/* /usr/share/licenses/jansson/*)
foreach(licence ${licences})
  get_filename_component(folder ${licence} DIRECTORY)
  get_filename_component(package ${folder} NAME)
  install(FILES ${licence} DESTINATION share/licenses/${package})
endforeach()

file(GLOB top_level_modules *.py)
install(FILES ${top_level_modules} DESTINATION ${SKBUILD_PLATLIB_DIR})
