add_executable(chaos caches.c calls.c dumps.c holdings.c main.c pairs.c pattern.c products.c
                     worker.c world.c)
target_link_libraries(chaos PRIVATE matmul_checks PkgConfig::JANSSON)
add_test(NAME chaos COMMAND chaos 1 30)
