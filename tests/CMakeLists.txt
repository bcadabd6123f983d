pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
include(support/python.cmake)

# Each folder with a CMakeLists.txt tests the part of the same name.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  get_filename_component(name ${folder} NAME)
  if(NOT PLAIT_TEST_PARTS OR name IN_LIST PLAIT_TEST_PARTS)
    add_subdirectory(${folder})
  endif()
endforeach()
