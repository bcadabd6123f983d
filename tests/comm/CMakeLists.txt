include(../support/topics.cmake)
add_topics(forming subgroups launchers lifetime failures news resources host_process)
