bulkhead_library(kernel PARTS api maps EXTERNAL bulkhead_skeleton external::libbpf elf)
