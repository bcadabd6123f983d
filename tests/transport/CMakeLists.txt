include(../support/topics.cmake)
add_topics(secrets strangers memory hosts)
