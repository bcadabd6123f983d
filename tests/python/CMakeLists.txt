add_python_test(python_api test_arrays.py test_collectives.py test_background.py
                test_products.py)
add_python_test(python_failures test_failures.py)
