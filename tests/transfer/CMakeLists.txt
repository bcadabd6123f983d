include(../support/topics.cmake)

add_topics(pairs)
target_link_libraries(test_transfer_pairs PRIVATE test_doubles)
