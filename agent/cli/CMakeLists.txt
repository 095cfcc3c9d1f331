add_executable(bulkhead admin.cpp agent.cpp check.cpp doctor.cpp main.cpp output.cpp run.cpp)
target_link_libraries(bulkhead PRIVATE bulkhead_daemon bulkhead_sandbox)
set_target_properties(bulkhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
