# Doubles of the vendors' libraries. They are never installed.
set(doubles_folder ${PROJECT_BINARY_DIR}/doubles)
set(CMAKE_C_VISIBILITY_PRESET default)

# In a folder of its own, so that linking it puts no double on a program's search path.
add_library(double_machine SHARED machine.c memory.c queue.c)
target_include_directories(double_machine PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(double_machine PRIVATE Threads::Threads)
set_target_properties(double_machine PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${doubles_folder}/machine)

# What a test links, for use_double and the calls of machine.h.
add_library(test_doubles STATIC use.c)
target_compile_definitions(test_doubles PUBLIC DOUBLES_FOLDER="${doubles_folder}")
target_link_libraries(test_doubles PUBLIC double_machine test_support ${CMAKE_DL_LIBS})

# add_double(NAME FILE SOURCE...) builds the target double_NAME as FILE in the doubles' folder.
function(add_double name file)
  get_filename_component(folder ${doubles_folder}/${file} DIRECTORY)
  get_filename_component(soname ${file} NAME)
  add_library(double_${name} SHARED ${ARGN})
  target_include_directories(double_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(double_${name} PRIVATE double_machine Threads::Threads)
  set_target_properties(double_${name} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(test_doubles double_${name})
endfunction()

add_double(cuda libcuda.so.1 cuda.c cuda_kernel.c cuda_memory.c cuda_streams.c)
add_double(acl libacl_rt.so acl.c acl_streams.c acl_notifies.c)
add_double(old_acl old/libascendcl.so acl.c acl_streams.c)
target_compile_definitions(double_old_acl PRIVATE OLD_RELEASE)
add_double(acl_runtime libruntime.so acl_runtime.c acl_notifies.c)
target_compile_definitions(double_acl_runtime PRIVATE INTERNAL_NAMES)
add_double(cublas libcublas.so.13 cublas.c)
add_double(old_cuda old/libcuda.so.1 impostor.c)
add_double(stand_in stand-in/libcuda.so.1 impostor.c)
target_compile_definitions(double_stand_in PRIVATE STAND_IN)

set(fabric fabric.c ../support/reference.c ../support/random.c)
add_double(nccl libnccl.so.2 nccl.c ${fabric})
add_double(hccl libhccl.so hccl.c ${fabric})
foreach(name nccl hccl)
  target_link_libraries(double_${name} PRIVATE m)
endforeach()
target_link_options(double_hccl PRIVATE LINKER:-Bsymbolic)
target_link_options(double_nccl PRIVATE LINKER:-z,relro,-z,now) # the hardest to rebind

add_double(cublaslt libcublasLt.so.13 cublaslt.c ../matmul/formats.c)
add_double(aclnn libopapi.so aclnn.c ../matmul/formats.c)
foreach(name cublaslt aclnn)
  target_link_libraries(double_${name} PRIVATE m ${CMAKE_DL_LIBS})
endforeach()
