pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_subdirectory(kernel)

# Every layer above the kernels. Tests of internals link these objects; all else links `plait`.
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "^kernel/|/checks/")
add_library(plait_objects OBJECT ${sources})
# Every block of a KV transfer passes through their loops, which -O2 does not vectorize.
set_source_files_properties(kv/selection.c transfer/view.c PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(plait_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(plait_objects PUBLIC plait_kernel PkgConfig::JANSSON PkgConfig::SODIUM
                      Threads::Threads ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
embed_text(plait_objects device/cuda_scatter.ptx)

include(${PROJECT_SOURCE_DIR}/cmake/vendor_checks.cmake)
check_vendor_header(cuda.h device/checks/cuda.c)
check_vendor_header(cublasLt.h matmul/ondevice/checks/cublaslt.c)
check_vendor_header(nccl.h collective/ondevice/checks/nccl.c)
check_vendor_header(ucp/api/ucp.h transport/ucx/checks/ucp.c ALONE)

add_library(plait SHARED)
add_library(plait::plait ALIAS plait)
target_link_libraries(plait PRIVATE plait_objects)
target_include_directories(plait INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# nodelete: the library's threads outlive a dlclose.
target_link_options(plait PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plait.map
                    LINKER:-z,nodelete)
set_target_properties(plait PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
