find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(test_bind test_bind.c ${PROJECT_SOURCE_DIR}/cli/launch/bind.c
               ${PROJECT_SOURCE_DIR}/cli/launch/topology.c)
target_include_directories(test_bind PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(test_bind PRIVATE PkgConfig::CMOCKA)
add_test(NAME cli_bind COMMAND test_bind)

# The same programs over collectives that go wrong, to show that their checks can fail.
add_library(faulty_collectives OBJECT faulty_collectives.c)
target_link_libraries(faulty_collectives PUBLIC plait)
target_link_options(faulty_collectives INTERFACE
                    LINKER:--wrap=plait_all_reduce,--wrap=plait_all_gather)
add_executable(faulty_plait)
target_link_libraries(faulty_plait PRIVATE plait_cli_objects faulty_collectives)
add_executable(faulty_train ${PROJECT_SOURCE_DIR}/examples/train.c)
target_link_libraries(faulty_train PRIVATE faulty_collectives example_model)

foreach(area usage run output ending restarts terminal nodes bench bench_kv bench_matmul ranktable
             examples elastic)
  add_test(NAME cli_${area}
           COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${area}.py)
  set_tests_properties(cli_${area} PROPERTIES
                       ENVIRONMENT TEST_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} TIMEOUT 300)
endforeach()
