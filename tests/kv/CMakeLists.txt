include(../support/topics.cmake)

add_library(kv_rig STATIC rig.c)
target_link_libraries(kv_rig PUBLIC test_doubles)

set(topics moves)
add_topics(${topics})
foreach(topic ${topics})
  target_link_libraries(test_kv_${topic} PRIVATE kv_rig)
endforeach()
