add_library(kernel_checks OBJECT checks.c trial.c reference.c
                                 ${PROJECT_SOURCE_DIR}/src/base/dtype.c)
target_link_libraries(kernel_checks PUBLIC plait_kernel m)

add_executable(test_kernel test_kernel.c)
target_link_libraries(test_kernel PRIVATE kernel_checks PkgConfig::CMOCKA)
add_test(NAME kernel COMMAND test_kernel)
set_tests_properties(kernel PROPERTIES TIMEOUT 300)

# emulated.sh builds its own copies; this target shows the linters how the file compiles.
add_executable(kernel_emulated EXCLUDE_FROM_ALL emulated.c)
target_link_libraries(kernel_emulated PRIVATE kernel_checks)
