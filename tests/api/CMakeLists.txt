find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME api_built
         COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider test_built.py
                 test_checker.py
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(api_built PROPERTIES ENVIRONMENT
                     "TEST_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};CC=${CMAKE_C_COMPILER}")

add_python_test(api_python test_packages.py)

add_custom_target(api_parts)
add_dependencies(api_parts plait_cli plait_python dropin_nccl dropin_hccl standin_cudart
                 standin_acl)
