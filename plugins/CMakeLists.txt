add_subdirectory(kubernetes)
add_subdirectory(slurm)
