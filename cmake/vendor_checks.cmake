# plait declares the vendors' calls itself, so that it builds without their SDKs. Where a vendor's
# header is installed, a file that includes both it and ours is compiled, and fails if they differ.
option(PLAIT_CHECK_VENDOR_HEADERS "Hold our declarations against installed vendor headers" ON)

find_program(PLAIT_NVCC nvcc)
if(PLAIT_NVCC)
  get_filename_component(nvcc_folder ${PLAIT_NVCC} DIRECTORY)
endif()
find_path(PLAIT_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH ${nvcc_folder}/..
          PATHS /usr/local/cuda PATH_SUFFIXES include)

# check_vendor_header(cuda.h device/checks/cuda.c). ALONE says that the header needs none of CUDA's.
function(check_vendor_header header source)
  string(MAKE_C_IDENTIFIER ${header} name)
  find_path(PLAIT_FOLDER_OF_${name} ${header} HINTS ${PLAIT_CUDA_INCLUDE})
  if(PLAIT_CHECK_VENDOR_HEADERS AND PLAIT_FOLDER_OF_${name} AND
     (PLAIT_CUDA_INCLUDE OR "ALONE" IN_LIST ARGN))
    add_library(check_${name} OBJECT ${source})
    target_compile_definitions(check_${name} PRIVATE VENDOR_CHECK_IS_STRICT=$<BOOL:${PLAIT_WERROR}>)
    target_include_directories(check_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include
                               ${PROJECT_SOURCE_DIR}/src)
    target_include_directories(check_${name} SYSTEM PRIVATE ${PLAIT_FOLDER_OF_${name}}
                               $<$<BOOL:${PLAIT_CUDA_INCLUDE}>:${PLAIT_CUDA_INCLUDE}>)
  endif()
endfunction()
