pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
include(support/python.cmake)

# Each folder with a CMakeLists.txt tests the part of the same name.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
