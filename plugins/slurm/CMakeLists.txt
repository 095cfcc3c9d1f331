bulkhead_library(slurm PARTS base)
add_subdirectory(spank)
