add_subdirectory(kubernetes)
add_subdirectory(slurm)
add_subdirectory(pam)
