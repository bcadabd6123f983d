pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
set(src ${PROJECT_SOURCE_DIR}/src)

if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  # Only the layers that decode, and those below them.
  file(GLOB_RECURSE layers CONFIGURE_DEPENDS ${src}/base/*.c ${src}/device/*.c
       ${src}/transport/*.c ${src}/comm/*.c ${src}/transfer/*.c ${src}/kv/*.c)
  list(FILTER layers EXCLUDE REGEX "/checks/[^/]+$")
endif()
add_library(fuzz_harness STATIC harness.c ${layers})
target_link_libraries(fuzz_harness PUBLIC plait_kernel PkgConfig::JANSSON PkgConfig::SODIUM
                      Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(fuzz_harness PUBLIC ${src})
if(layers)
  embed_text(fuzz_harness ${src}/device/cuda_scatter.ptx)
endif()

function(add_fuzzer name)
  if(layers)
    add_executable(${name} ${ARGN} $<TARGET_OBJECTS:fuzz_harness>)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer
      LINKER:--wrap=thread_start,--wrap=epoll_wait,--wrap=socket_dial,--wrap=socket_accept
      LINKER:--wrap=comm_prepare_process)
  else()
    # Other builds only compile the drivers, so that they keep up with the library.
    add_library(${name} OBJECT ${ARGN})
  endif()
  target_link_libraries(${name} PRIVATE fuzz_harness)
endfunction()

add_fuzzer(fuzz_wire fuzz_wire.c connections.c frames.c)
add_fuzzer(fuzz_transfer fuzz_transfer.c)
add_fuzzer(fuzz_tickets fuzz_tickets.c)
add_fuzzer(fuzz_rank_table fuzz_rank_table.c json_mutator.c)

set(cli ${PROJECT_SOURCE_DIR}/cli)
if(layers)
  file(GLOB command CONFIGURE_DEPENDS ${cli}/args.c ${cli}/trace/*.c)
  list(FILTER command EXCLUDE REGEX "/(command|files)\\.c$")
endif()
add_fuzzer(fuzz_trace fuzz_trace.c json_mutator.c ${command})
target_include_directories(fuzz_trace PRIVATE ${cli})
