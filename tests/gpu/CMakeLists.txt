check_vendor_header(cublas_v2.h checks/cublas.c)

add_executable(gpu_bench bench.c bench_kv.c bench_matmul.c bench_staging.c)
target_link_libraries(gpu_bench PRIVATE device_conformance)
# After the tests' own folder, which has a device/ too.
target_include_directories(gpu_bench PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
