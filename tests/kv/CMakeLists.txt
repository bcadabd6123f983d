include(../support/topics.cmake)

add_library(kv_rig STATIC rig.c)
target_link_libraries(kv_rig PUBLIC test_doubles)

set(topics bad_input devices failures hosts lifetime links local model moves)
add_topics(${topics})
foreach(topic ${topics})
  target_link_libraries(test_kv_${topic} PRIVATE kv_rig)
endforeach()
target_sources(test_kv_failures PRIVATE tap.c)

add_executable(kv_chaos chaos.c chaos_workers.c)
target_link_libraries(kv_chaos PRIVATE test_support)
add_test(NAME kv_chaos COMMAND kv_chaos 1 25)
