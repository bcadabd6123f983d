set(drivers fuzz_wire.c connections.c frames.c harness.c)

if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  # Only the layers that decode.
  set(src ${PROJECT_SOURCE_DIR}/src)
  file(GLOB layers CONFIGURE_DEPENDS ${src}/base/*.c ${src}/transport/*.c ${src}/comm/*.c)
  add_executable(fuzz_wire ${drivers} ${layers})
  target_link_options(fuzz_wire PRIVATE -fsanitize=fuzzer
    LINKER:--wrap=thread_start,--wrap=epoll_wait,--wrap=socket_dial,--wrap=socket_accept)
else()
  # Other builds only compile the drivers, so that they keep up with the library.
  add_library(fuzz_wire OBJECT ${drivers})
endif()
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
target_link_libraries(fuzz_wire PRIVATE plait_kernel PkgConfig::JANSSON PkgConfig::SODIUM
                      Threads::Threads)
target_include_directories(fuzz_wire PRIVATE ${PROJECT_SOURCE_DIR}/src)
