find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(hosts_member member.c)
target_link_libraries(hosts_member PRIVATE test_support)

set(pytest -B -m pytest -q -p no:cacheprovider)
add_test(NAME hosts COMMAND Python3::Interpreter ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_hosts.py)
add_test(NAME hosts_torchrun CONFIGURATIONS torchrun
         COMMAND ${PLAIT_PYTHON} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/check_torchrun.py)

set(folders ${PROJECT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_BINARY_DIR}/python)
set_tests_properties(hosts hosts_torchrun PROPERTIES ENVIRONMENT
    "TEST_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${folders}")
