include(../support/topics.cmake)
add_topics(forming subgroups launchers lifetime failures resources host_process)
