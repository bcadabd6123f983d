# One test, since each would spend seconds importing PyTorch.
add_python_test(torch test_operations.py test_background.py test_groups.py test_failures.py
                test_parallelism.py test_cuda_path.py test_fused.py test_training_example.py)
add_python_test(model_generation test_generation_example.py)
set_tests_properties(torch PROPERTIES COST 100) # the longest, so it starts first
