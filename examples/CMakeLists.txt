add_executable(hello hello.c)
target_link_libraries(hello PRIVATE plait)

add_executable(train train.c)
target_link_libraries(train PRIVATE plait m)
