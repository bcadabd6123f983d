add_executable(hello hello.c)
target_link_libraries(hello PRIVATE plait)

add_library(example_model OBJECT model.c text.c)
target_link_libraries(example_model PUBLIC plait m)

add_executable(train train.c)
target_link_libraries(train PRIVATE example_model)

add_executable(elastic elastic.c sabotage.c)
target_link_libraries(elastic PRIVATE example_model rt)
