add_library(plait_kernel STATIC kernel.c plain.c avx2.c avx512.c neon.c
            gemm/gemm.c gemm/hifloat8.c gemm/layout.c gemm/select.c
            gemm/plain.c gemm/avx2.c gemm/avx512.c gemm/avx512_vnni.c gemm/neon.c)
target_include_directories(plait_kernel PUBLIC ${PROJECT_SOURCE_DIR}/include ..)

# In every build type: the vector loops are specialised by constant folding, and huge without it.
# Line numbers are all the debugging data they get: tracking variables would triple the compile time.
target_compile_options(plait_kernel PRIVATE -O2 -g1)
if(CMAKE_C_FLAGS MATCHES "-fsanitize")
  target_compile_definitions(plait_kernel PRIVATE KERNEL_SANITIZED)
endif()

# Only these files may use the wider instructions; kernel.c asks the CPU before calling them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set_source_files_properties(avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(gemm/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c;-mfma")
  set_source_files_properties(avx512.c gemm/avx512.c PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(gemm/avx512_vnni.c PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
elseif(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_link_libraries(plait_kernel PUBLIC m) # for <fenv.h>
endif()
