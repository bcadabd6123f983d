include(../support/topics.cmake)

add_library(matmul_checks STATIC formats.c kernels.c trial.c)
target_link_libraries(matmul_checks PUBLIC test_support)
link_libraries(matmul_checks)
add_topics(local fused errors devices)
target_link_libraries(test_matmul_devices PRIVATE test_doubles)
