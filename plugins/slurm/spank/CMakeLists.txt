# Slurm loads a plugin only if it was built against the headers of the same release.
find_path(SLURM_INCLUDE_DIR slurm/spank.h)
if(NOT SLURM_INCLUDE_DIR)
    message(WARNING "slurm/spank.h was not found, so the Slurm plugin is left out")
    return()
endif()

add_library(spank_bulkhead MODULE job.cpp spank.cpp)
expose_headers(spank_bulkhead PRIVATE)
target_include_directories(spank_bulkhead SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
target_link_libraries(spank_bulkhead PRIVATE bulkhead_sandbox)
target_link_options(spank_bulkhead PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(spank_bulkhead PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
