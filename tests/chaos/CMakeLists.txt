add_executable(chaos main.c worker.c world.c)
target_link_libraries(chaos PRIVATE test_support)
add_test(NAME chaos COMMAND chaos 1 50)
