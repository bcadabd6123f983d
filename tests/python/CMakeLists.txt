add_python_test(python_api test_arrays.py test_collectives.py test_background.py)
add_python_test(python_failures test_failures.py)
