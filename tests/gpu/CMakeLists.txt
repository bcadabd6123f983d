check_vendor_header(cublas_v2.h checks/cublas.c)

add_executable(gpu_bench bench.c bench_kv.c bench_matmul.c bench_staging.c)
target_link_libraries(gpu_bench PRIVATE device_conformance)
# After the tests' own folder, which has a device/ too.
target_include_directories(gpu_bench PRIVATE .. ${PROJECT_SOURCE_DIR}/src)

# The benchmark checks its results, so a run on the doubles keeps it ready for a GPU.
add_test(NAME gpu_bench_on_doubles COMMAND gpu_bench --doubles)
