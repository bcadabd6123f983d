add_python_test(docs test_pages.py test_names.py test_snippets.py)
# A snippet must be built with the sanitizers that the library was built with.
set_property(TEST docs APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER} "CFLAGS=${CMAKE_C_FLAGS}")
