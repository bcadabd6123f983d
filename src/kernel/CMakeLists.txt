add_library(plait_kernel STATIC kernel.c plain.c)
target_include_directories(plait_kernel PUBLIC ${PROJECT_SOURCE_DIR}/include ..)
