# Builds test_TOPIC.c of the calling folder, for each TOPIC, and runs it as the test FOLDER_TOPIC.
function(add_topics)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  foreach(topic ${ARGN})
    add_executable(test_${folder}_${topic} test_${topic}.c)
    target_link_libraries(test_${folder}_${topic} PRIVATE test_support)
    add_test(NAME ${folder}_${topic} COMMAND test_${folder}_${topic})
  endforeach()
endfunction()
