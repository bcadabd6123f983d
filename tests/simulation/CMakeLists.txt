add_library(simulated_network OBJECT network.c)
target_link_libraries(simulated_network PRIVATE plait_objects)

add_executable(test_simulation test_algorithms.c ../support/reference.c ../support/random.c)
target_include_directories(test_simulation PRIVATE ..)
target_link_libraries(test_simulation PRIVATE simulated_network plait_objects PkgConfig::CMOCKA m)
add_test(NAME simulation COMMAND test_simulation)

add_executable(predict predict.c)
target_link_libraries(predict PRIVATE simulated_network plait_objects)
