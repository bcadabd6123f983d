include(../support/topics.cmake)

add_library(matmul_checks STATIC formats.c kernels.c trial.c)
target_link_libraries(matmul_checks PUBLIC test_support)
link_libraries(matmul_checks)
add_topics(local fused errors devices)
target_link_libraries(test_matmul_devices PRIVATE test_doubles)

# emulated.sh builds its own copies; this target shows the linters how the file compiles.
add_library(matmul_emulated OBJECT EXCLUDE_FROM_ALL emulated.c)
target_include_directories(matmul_emulated PRIVATE ${PROJECT_SOURCE_DIR}/src)
