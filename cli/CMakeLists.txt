file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_custom_target(name_commit BYPRODUCTS commit.cpp WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/commit.cpp -P cmake/commit.cmake)
add_executable(bulkhead ${sources} ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
expose_headers(bulkhead PRIVATE)
if(BULKHEAD_STATIC)
    target_link_options(bulkhead PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed)
endif()
target_link_libraries(bulkhead PRIVATE bulkhead_agent bulkhead_config bulkhead_fleet bulkhead_gateway bulkhead_migrate
    bulkhead_sandbox)
set_target_properties(bulkhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(gate)
add_subdirectory(spank)
