bulkhead_library(kernel PARTS maps)
target_link_libraries(bulkhead_kernel PRIVATE bulkhead_skeleton external::libbpf elf)
