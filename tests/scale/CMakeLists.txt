include(../support/topics.cmake)
add_topics(sockets failures)

# The same with 256 ranks, for `make test-scale`.
add_executable(test_scale_256 EXCLUDE_FROM_ALL test_sockets.c)
target_compile_definitions(test_scale_256 PRIVATE LOG2_RANKS=8)
target_link_libraries(test_scale_256 PRIVATE test_support)
