# Programs that know nothing of plait. Those for NCCL are built with nvcc against NVIDIA's headers
# where there are both. Elsewhere, and under sanitizers, they use the drop-ins' own declarations.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_library(compat_scenes STATIC scene.c trial.c ../support/random.c ../support/reference.c)
target_include_directories(compat_scenes PUBLIC .. ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/compat)
target_link_libraries(compat_scenes PUBLIC Threads::Threads m)
add_library(compat_nccl_trial STATIC nccl_trial.c)
target_link_libraries(compat_nccl_trial PUBLIC compat_scenes dropin_nccl)

add_executable(hccl_calls hccl_calls.c)
target_link_libraries(hccl_calls PRIVATE compat_scenes dropin_hccl standin_acl)

set(nccl_programs nccl_calls nccl_members nccl_kills nccl_devices)
foreach(program ${nccl_programs})
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE compat_nccl_trial)
endforeach()
target_link_libraries(nccl_devices PRIVATE standin_cudart)

# The same on the doubles of the vendors' libraries.
add_executable(gpu_calls gpu_calls.c)
target_include_directories(gpu_calls PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpu_calls PRIVATE compat_nccl_trial double_cuda double_machine)
add_executable(npu_calls hccl_calls.c)
target_compile_definitions(npu_calls PRIVATE ON_DOUBLE)
target_link_libraries(npu_calls PRIVATE compat_scenes dropin_hccl double_acl)

# No run path, so that they find the drop-ins only through plait run.
set(programs hccl_calls gpu_calls npu_calls ${nccl_programs})
set_target_properties(${programs} PROPERTIES SKIP_BUILD_RPATH ON)
add_custom_target(compat_programs ALL DEPENDS plait_cli test_doubles ${programs})

set(variables TEST_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} CMAKE=${CMAKE_COMMAND}
              PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)

find_path(PLAIT_FOLDER_OF_nccl_h nccl.h HINTS ${PLAIT_CUDA_INCLUDE})
if(PLAIT_NVCC AND PLAIT_FOLDER_OF_nccl_h AND NOT CMAKE_C_FLAGS MATCHES sanitize)
  # The tests use calls of NCCL 2.28.7, and the stand-in is that of CUDA 13.
  file(STRINGS ${PLAIT_FOLDER_OF_nccl_h}/nccl.h has_revoke REGEX ncclCommRevoke)
  execute_process(COMMAND ${PLAIT_NVCC} --version OUTPUT_VARIABLE nvcc_version)
endif()
if(has_revoke AND nvcc_version MATCHES "release 13")
  file(GLOB headers CONFIGURE_DEPENDS *.h)
  set(nccl_devices_needs -cudart shared kernel.cu)
  foreach(program ${nccl_programs})
    set(output ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${program}_nvcc)
    if(NOT ${program}_needs)
      set(${program}_needs -cudart none)
    endif()
    add_custom_command(OUTPUT ${output} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
      COMMAND ${PLAIT_NVCC} -o ${output} -D_GNU_SOURCE -I.. -I${PROJECT_SOURCE_DIR}/include
              -I${PLAIT_FOLDER_OF_nccl_h} ${program}.c nccl_trial.c ${${program}_needs}
              $<TARGET_FILE:compat_scenes> -L$<TARGET_FILE_DIR:dropin_nccl> -l:libnccl.so.2
              -Xlinker -z,now
      DEPENDS ${program}.c nccl_trial.c kernel.cu ${headers} compat_scenes dropin_nccl)
    list(APPEND nvcc_programs ${output})
  endforeach()
  add_custom_target(compat_nvcc_programs DEPENDS ${nvcc_programs})
  add_dependencies(compat_programs compat_nvcc_programs)
  list(APPEND variables NCCL_HEADER=${PLAIT_FOLDER_OF_nccl_h}/nccl.h)
endif()

foreach(area nccl proxy hccl accelerators loading)
  add_test(NAME compat_${area}
           COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${area}.py)
  set_tests_properties(compat_${area} PROPERTIES TIMEOUT 300 ENVIRONMENT "${variables}")
endforeach()
