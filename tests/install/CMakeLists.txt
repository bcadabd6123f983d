find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME install
         COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
# A program must be built with the sanitizers that the library was built with.
set(variables PLAIT_IFNAME=lo BUILD_FOLDER=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
    CC=${CMAKE_C_COMPILER} "CFLAGS=${CMAKE_C_FLAGS}" "CXXFLAGS=${CMAKE_C_FLAGS}")
set_tests_properties(install PROPERTIES ENVIRONMENT "${variables}")
