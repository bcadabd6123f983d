add_library(plait_kernel STATIC kernel.c plain.c avx2.c avx512.c neon.c)
target_include_directories(plait_kernel PUBLIC ${PROJECT_SOURCE_DIR}/include ..)

# In every build type: the vector loops are specialised by constant folding, and huge without it.
target_compile_options(plait_kernel PRIVATE -O2)
if(CMAKE_C_FLAGS MATCHES "-fsanitize")
  target_compile_definitions(plait_kernel PRIVATE KERNEL_SANITIZED)
endif()

# Only these files may use the wider instructions; kernel.c asks the CPU before calling them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set_source_files_properties(avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(avx512.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl")
elseif(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_link_libraries(plait_kernel PUBLIC m) # for <fenv.h>
endif()
