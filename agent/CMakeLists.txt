foreach(part os kernel control audit metrics sandbox learn kubernetes daemon slurm gateway migrate cli)
    add_subdirectory(${part})
endforeach()
