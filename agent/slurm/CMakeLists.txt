bulkhead_library(slurm SANITIZED PARTS projects workloads)
