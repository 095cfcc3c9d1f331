foreach(part os kernel control audit metrics sandbox learn kubernetes daemon slurm cli)
    add_subdirectory(${part})
endforeach()
