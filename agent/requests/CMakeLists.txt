bulkhead_library(requests SANITIZED PARTS audit slurm)
