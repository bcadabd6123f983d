add_library(test_support STATIC call.c check.c job.c network.c player.c probe.c random.c
                                reference.c trial.c)
target_include_directories(test_support PUBLIC ..)
target_link_libraries(test_support PUBLIC plait PkgConfig::CMOCKA Threads::Threads m)

if(CMAKE_C_FLAGS MATCHES "sanitize=address")
  add_library(calm_fork MODULE calm_fork.c) # for Python, which preloads it
  target_sources(test_support INTERFACE calm_fork.c)
endif()
