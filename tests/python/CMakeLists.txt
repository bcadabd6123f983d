# Importing PyTorch takes longer than most of these files do, so those that need it run together.
add_python_test(python_api test_arrays.py test_collectives.py test_background.py test_kv.py
                test_products.py)
add_python_test(python_failures test_failures.py)
add_python_test(python_llm_datadist test_llm_datadist.py)
add_python_test(model_kv_example model_kv_example.py)

add_python_test(python_devices test_devices.py)
set_property(TEST python_devices APPEND PROPERTY ENVIRONMENT
             LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/doubles)
