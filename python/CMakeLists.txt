# The extension keeps to the limited API of Python 3.11, the first to have the buffer protocol, so
# one build serves every later version. It links no Python library.
find_package(Python3 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.11 or later, with its headers; "
                      "on Debian and Ubuntu, install python3-dev")
endif()

file(GLOB sources CONFIGURE_DEPENDS ext/*.c)
add_library(plait_python MODULE ${sources})
target_include_directories(plait_python SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
target_compile_definitions(plait_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_link_libraries(plait_python PRIVATE plait m)
set_target_properties(plait_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plait)

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
  return()
endif()

# Links make this build folder look like an installed wheel: put it on PYTHONPATH.
file(GLOB modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.py llm_datadist plait/*)
list(FILTER modules EXCLUDE REGEX __pycache__)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plait)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module}
       SYMBOLIC)
endforeach()
foreach(folder ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib ${PROJECT_SOURCE_DIR}/include)
  get_filename_component(name ${folder} NAME)
  file(CREATE_LINK ${folder} ${CMAKE_CURRENT_BINARY_DIR}/plait/${name} SYMBOLIC)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pyproject.toml)
execute_process(COMMAND ${Python3_EXECUTABLE} scripts/dist_info.py ${PROJECT_VERSION}
                        ${CMAKE_CURRENT_BINARY_DIR}
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
