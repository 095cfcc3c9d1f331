add_executable(bulkhead admin.cpp agent.cpp check.cpp denial_log.cpp denial_source.cpp denials.cpp doctor.cpp
    folders.cpp learn.cpp main.cpp options.cpp output.cpp project.cpp run.cpp why.cpp)
target_link_libraries(bulkhead PRIVATE bulkhead_daemon bulkhead_learn bulkhead_sandbox)
set_target_properties(bulkhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
