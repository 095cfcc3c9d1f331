foreach(part os kernel control audit metrics sandbox learn daemon slurm cli)
    add_subdirectory(${part})
endforeach()
