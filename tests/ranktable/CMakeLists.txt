include(../support/topics.cmake)
add_topics(init)
