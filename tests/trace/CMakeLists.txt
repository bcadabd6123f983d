include(../support/topics.cmake)
add_topics(recorder)

find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(trace_scenes scenes.c)
target_link_libraries(trace_scenes PRIVATE test_support)
target_link_libraries(test_trace_recorder PRIVATE PkgConfig::JANSSON)

foreach(area diagnosis files exports)
  add_test(NAME trace_${area}
           COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${area}.py)
  set_tests_properties(trace_${area} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "TEST_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli")
endforeach()
