include(../support/topics.cmake)
add_topics(secrets strangers memory hosts liveness backup)

target_sources(test_transport_liveness PRIVATE inside.c)
target_link_libraries(test_transport_liveness PRIVATE plait_objects)
target_sources(test_transport_backup PRIVATE inside.c two_paths.c)
target_link_libraries(test_transport_backup PRIVATE plait_objects)
