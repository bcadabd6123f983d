# The library's own objects, linked so that what they call goes through inject.c's wrappers.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inject.c)
file(STRINGS inject.c wrappers REGEX "^WRAP[A-Z_]*\\(")
list(TRANSFORM wrappers REPLACE "^[^,]*, ([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
add_library(inject SHARED inject.c)
set_target_properties(inject PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(inject PUBLIC PkgConfig::JANSSON Threads::Threads)
add_library(plait_wrapped SHARED)
target_link_libraries(plait_wrapped PRIVATE plait_objects PUBLIC inject)
target_link_options(plait_wrapped PRIVATE ${wrappers}
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/plait.map)

add_executable(faults driver.c scenes_groups.c scenes_kv.c)
target_link_options(faults PRIVATE LINKER:--as-needed)
target_link_libraries(faults PRIVATE plait_wrapped test_support ${CMAKE_DL_LIBS})
add_test(NAME faults_slice COMMAND faults 1 50)

add_executable(test_large test_large.c)
target_link_libraries(test_large PRIVATE test_support)
