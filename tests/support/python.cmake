set(PLAIT_PYTHON "" CACHE STRING "The interpreter for the Python package's tests, with PyTorch")

# Runs pytest on the files that follow, as the test NAME, with the built package on the path. Tests
# named model_* download a model, and run only under `ctest -C models`.
function(add_python_test name)
  set(python ${PLAIT_PYTHON})
  if(NOT python)
    find_package(Python3 REQUIRED COMPONENTS Interpreter)
    set(python ${Python3_EXECUTABLE})
  endif()
  set(variables PYTHONPATH=${PROJECT_BINARY_DIR}/python PLAIT_IFNAME=lo PYTHONDONTWRITEBYTECODE=1
      TEST_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  if(CMAKE_C_FLAGS MATCHES "sanitize=address")
    # The runtime must come first in a program built without it, and must find C++'s exceptions.
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND variables LD_PRELOAD=${runtime}:libstdc++.so.6:$<TARGET_FILE:calm_fork>
         ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
  endif()
  if(name MATCHES "^model_")
    set(only CONFIGURATIONS models)
  endif()
  add_test(NAME ${name} COMMAND ${python} -m pytest -q -p no:cacheprovider ${ARGN} ${only}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}")
endfunction()
