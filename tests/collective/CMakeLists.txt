include(../support/topics.cmake)
add_topics(sizes same_bits huge sequences messages groups mismatch arguments ownership)
