check_vendor_header(cublas_v2.h checks/cublas.c)

add_executable(gpu_bench bench.c bench_kv.c bench_matmul.c bench_staging.c)
target_link_libraries(gpu_bench PRIVATE device_conformance)
# After the tests' own folder, which has a device/ too.
target_include_directories(gpu_bench PRIVATE .. ${PROJECT_SOURCE_DIR}/src)

# The benchmark checks its results, so a run on the doubles keeps it ready for a GPU.
add_test(NAME gpu_bench_on_doubles COMMAND gpu_bench --doubles)

# What run.sh builds, and runs with `ctest -C gpu -L gpu`.
add_custom_target(gpu_programs)
add_dependencies(gpu_programs gpu_bench plait_cli)
function(add_gpu_test name program pattern)
  add_dependencies(gpu_programs ${program})
  add_test(NAME gpu_${name} COMMAND ${program} ${pattern} CONFIGURATIONS gpu)
  set_tests_properties(gpu_${name} PROPERTIES LABELS gpu ENVIRONMENT TEST_BACKEND=cuda TIMEOUT 180
                       FAIL_REGULAR_EXPRESSION "PASSED  . 0 test")
endfunction()

foreach(topic life_cycle memory ordering jobs)
  add_gpu_test(${topic} test_device_${topic} *)
endforeach()
add_gpu_test(collective_results test_ondevice_results *ONE_GPU*)
add_gpu_test(collective_order test_ondevice_order *ONE_GPU*)
add_gpu_test(late_rank test_ondevice_failures a_late_rank*ONE_GPU*)
add_gpu_test(dead_rank test_ondevice_failures survivors*ONE_GPU*)
add_gpu_test(products test_matmul_devices *ONE_GPU*)
