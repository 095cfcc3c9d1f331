add_library(pam_bulkhead MODULE module.cpp)
target_link_libraries(pam_bulkhead PRIVATE bulkhead_base pam)
target_link_options(pam_bulkhead PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(pam_bulkhead PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
