include(../support/topics.cmake)
add_topics(choice manners)
target_link_libraries(test_ucx_choice PRIVATE kv_rig)

# Other folders' jobs, with UCX between their hosts: a few by default, and all for `make test-ucx`.
function(rerun_over_ucx name program pattern)
  add_test(NAME ucx_${name} COMMAND test_${program} ${pattern} ${ARGN})
  set_tests_properties(ucx_${name} PROPERTIES ENVIRONMENT TEST_NETWORK=ucx)
endfunction()

rerun_over_ucx(messages collective_messages *TCP*)
rerun_over_ucx(ownership collective_ownership *TCP*)
rerun_over_ucx(kv_failures kv_failures *TCP*)

foreach(folder transport collective comm elastic transfer kv)
  file(GLOB topics CONFIGURE_DEPENDS ../${folder}/test_*.c)
  foreach(source ${topics})
    string(REGEX REPLACE ".*/test_(.*)\\.c" "${folder}_\\1" program ${source})
    rerun_over_ucx(${program}_apart ${program} *TCP* CONFIGURATIONS ucx)
    rerun_over_ucx(${program}_mixed ${program} *MIXED* CONFIGURATIONS ucx)
  endforeach()
endforeach()

# These make hosts of their own.
rerun_over_ucx(elastic_partitions elastic_partitions * CONFIGURATIONS ucx)
rerun_over_ucx(kv_hosts kv_hosts * CONFIGURATIONS ucx)
