add_executable(test_simulation network.c test_algorithms.c)
target_link_libraries(test_simulation PRIVATE plait_objects PkgConfig::CMOCKA)
add_test(NAME simulation COMMAND test_simulation)
