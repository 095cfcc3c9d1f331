bulkhead_library(kernel PARTS api maps EXTERNAL bulkhead_skeleton external::bpf elf)
