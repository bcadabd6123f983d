set(src ${PROJECT_SOURCE_DIR}/src)
add_library(consensus_cluster OBJECT cluster.c ${src}/comm/consensus/consensus.c
            ${src}/comm/consensus/leader.c ${src}/comm/consensus/message.c ${src}/base/error.c
            ${src}/base/text.c)
target_include_directories(consensus_cluster PUBLIC ${PROJECT_SOURCE_DIR}/include ${src})
target_link_libraries(consensus_cluster PUBLIC PkgConfig::CMOCKA)

foreach(name alone cases random)
  add_executable(test_consensus_${name} test_${name}.c)
  target_link_libraries(test_consensus_${name} PRIVATE consensus_cluster)
  add_test(NAME consensus_${name} COMMAND test_consensus_${name})
endforeach()
