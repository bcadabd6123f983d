include(../support/topics.cmake)
add_topics(streams)
