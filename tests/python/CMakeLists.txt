# Importing PyTorch takes longer than most of these files do, so those that need it run together.
add_python_test(python_api test_arrays.py test_collectives.py test_background.py test_kv.py)
add_python_test(python_failures test_failures.py)
add_python_test(python_llm_datadist test_llm_datadist.py)
add_python_test(model_kv_example model_kv_example.py)
