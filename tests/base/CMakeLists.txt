include(../support/topics.cmake)
add_topics(names options)
