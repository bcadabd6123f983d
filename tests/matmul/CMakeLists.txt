include(../support/topics.cmake)

add_library(matmul_checks STATIC formats.c kernels.c trial.c)
target_link_libraries(matmul_checks PUBLIC test_support)
link_libraries(matmul_checks)
add_topics(local fused errors)
