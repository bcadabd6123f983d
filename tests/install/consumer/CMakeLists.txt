# A user's project, built against an installed plait.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C CXX)

find_package(plait 0.1 REQUIRED)

add_executable(sum_c sum.c)
target_link_libraries(sum_c PRIVATE plait::plait)
add_executable(sum_cpp sum.cpp)
target_link_libraries(sum_cpp PRIVATE plait::plait)
