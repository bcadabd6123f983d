# The drop-ins go in lib/plait, where no loader looks unless it is asked to. The stand-ins go one
# level further down, so that asking for a drop-in does not also replace a real runtime.
include(GNUInstallDirs)
set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plait)

add_library(compat_common OBJECT common/dropin.c common/site.c)
target_include_directories(compat_common PUBLIC .)
target_link_libraries(compat_common PUBLIC plait Threads::Threads ${CMAKE_DL_LIBS})

add_library(compat_host OBJECT host/events.c host/memory.c host/streams.c)
target_link_libraries(compat_host PUBLIC compat_common)

add_library(compat_calls OBJECT nccl/call.c proxy/mailbox.c)
target_link_libraries(compat_calls PUBLIC compat_common)

# One file, named as the vendor's soname, since a wheel holds no symbolic links.
function(add_dropin target subfolder file)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE compat_common)
  # nodelete: their threads outlive a dlclose. Bsymbolic: one call of theirs may make another.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  file(RELATIVE_PATH up ${folder}/${subfolder} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${folder}/${subfolder} INSTALL_RPATH $ORIGIN/${up})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/plait/${subfolder})
endfunction()

# What `-lnccl` finds.
function(add_linker_name target subfolder name)
  file(GENERATE OUTPUT ${folder}/${subfolder}/${name} CONTENT "INPUT($<TARGET_FILE_NAME:${target}>)\n")
  install(FILES ${folder}/${subfolder}/${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/plait/${subfolder})
endfunction()

add_dropin(dropin_nccl "" libnccl.so.2
  nccl/collectives.c nccl/comm.c nccl/flight.c nccl/group.c nccl/lifetime.c nccl/members.c
  nccl/memory.c nccl/result.c nccl/unsupported.c
  proxy/channel.c proxy/keeper.c proxy/pieces.c proxy/proxy.c)
target_link_libraries(dropin_nccl PRIVATE compat_calls)
add_linker_name(dropin_nccl "" libnccl.so)

# Profilers know each ncclX as pncclX.
set(declarations nccl/abi.h nccl/unsupported.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations})
foreach(source ${declarations})
  file(STRINGS ${source} lines REGEX "^(ncclResult_t |const char \\*|[A-Z_]+\\()nccl[A-Z]")
  string(REGEX MATCHALL "nccl[A-Za-z0-9]+[(,)]" names "${lines}")
  list(TRANSFORM names REPLACE "^([A-Za-z0-9]+).$" "LINKER:--defsym=p\\1=\\1")
  target_link_options(dropin_nccl PRIVATE ${names})
endforeach()

add_executable(plait-proxy proxy/server.c)
target_link_libraries(plait-proxy PRIVATE compat_calls compat_common)
set_target_properties(plait-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder}
                      INSTALL_RPATH $ORIGIN/..)
install(TARGETS plait-proxy DESTINATION ${CMAKE_INSTALL_LIBDIR}/plait)
add_dependencies(dropin_nccl plait-proxy)

add_dropin(dropin_hccl "" libhccl.so hccl/collectives.c hccl/comm.c hccl/result.c)

add_dropin(standin_cudart host libcudart.so.13 cudart/error.c cudart/kernels.c cudart/runtime.c)
target_link_libraries(standin_cudart PRIVATE compat_host)
# Programs ask for each symbol under the version libcudart.so.13.
target_link_options(standin_cudart PRIVATE LINKER:--default-symver)
add_linker_name(standin_cudart host libcudart.so)

add_dropin(standin_acl host libascendcl.so acl/runtime.c)
target_link_libraries(standin_acl PRIVATE compat_host)
