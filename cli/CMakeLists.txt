add_executable(bulkhead admin.cpp agent.cpp authorize.cpp check.cpp config_change.cpp denial_log.cpp denial_source.cpp
    denials.cpp doctor.cpp export.cpp folders.cpp gateway.cpp learn.cpp main.cpp migrate.cpp options.cpp output.cpp
    project.cpp run.cpp why.cpp)
target_link_libraries(bulkhead PRIVATE bulkhead_agent)
set_target_properties(bulkhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
