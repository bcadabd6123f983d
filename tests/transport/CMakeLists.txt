include(../support/topics.cmake)
add_topics(secrets strangers memory hosts liveness)

target_sources(test_transport_liveness PRIVATE inside.c)
target_link_libraries(test_transport_liveness PRIVATE plait_objects)
