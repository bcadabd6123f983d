include(../support/topics.cmake)
add_topics(watchdogs sharing)
target_link_libraries(test_threads_watchdogs PRIVATE elastic_members)
target_link_libraries(test_threads_sharing PRIVATE kv_rig)

add_executable(thread_canary canary.c)
target_link_libraries(thread_canary PRIVATE test_support)

# What ThreadSanitizer needs inside the product to see all of its synchronisation.
set(library_aids first_thread.c one_address.c timed_waits.c)
set(library_wraps shm_create shm_map shm_unmap pthread_mutex_clocklock pthread_clockjoin_np)
set(proxy_aids mailboxes.c)
set(proxy_wraps mailbox_pass mailbox_glance mailbox_sleep)

if(CMAKE_C_FLAGS MATCHES "sanitize=thread")
  list(TRANSFORM library_wraps PREPEND LINKER:--wrap=)
  list(TRANSFORM proxy_wraps PREPEND LINKER:--wrap=)
  target_sources(plait_objects PRIVATE ${library_aids})
  target_link_options(plait_objects INTERFACE ${library_wraps})
  target_sources(plait-proxy PRIVATE ${proxy_aids})
  target_link_options(plait-proxy PRIVATE ${proxy_wraps})
else()
  # This target shows the linters how the files compile.
  add_library(thread_aids OBJECT EXCLUDE_FROM_ALL ${library_aids} ${proxy_aids})
  target_link_libraries(thread_aids PRIVATE plait_objects compat_common)
endif()
