include(../support/topics.cmake)

add_library(device_conformance STATIC conformance.c)
target_link_libraries(device_conformance PUBLIC test_doubles)

set(topics life_cycle memory ordering jobs streams host vendors)
add_topics(${topics})
foreach(topic ${topics})
  target_link_libraries(test_device_${topic} PRIVATE device_conformance)
endforeach()

# A stand-in has taken the name libcuda.so.1, and the library that plait wants is behind it.
add_test(NAME device_behind_a_stand_in COMMAND plait_cli info)
set(doubles ${PROJECT_BINARY_DIR}/doubles)
set_tests_properties(device_behind_a_stand_in PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${doubles}/stand-in:${doubles}
                     PASS_REGULAR_EXPRESSION "cuda:3 +Test double of a GPU")

# The double cannot run PTX, but NVIDIA's compiler can say whether a driver would take it.
if(PLAIT_NVCC)
  add_test(NAME device_kernel_assembles
           COMMAND ${PLAIT_NVCC} -cubin -arch=sm_90 -o cuda_scatter.cubin
                   ${PROJECT_SOURCE_DIR}/src/device/cuda_scatter.ptx)
endif()
