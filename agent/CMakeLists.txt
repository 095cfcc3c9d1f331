foreach(part maps kernel control audit metrics projects workloads slurm kubernetes requests)
    add_subdirectory(${part})
endforeach()
bulkhead_library(agent PARTS kernel kubernetes metrics requests slurm)
