bulkhead_library(tree SANITIZED SOURCES tree.cpp PARTS policy)
bulkhead_library(kernel
    SOURCES bindings.cpp denials.cpp edge_map.cpp locate.cpp notes.cpp pins.cpp programs.cpp self_test.cpp
            support.cpp tree_store.cpp usage.cpp variants.cpp
    PARTS os skeleton tree
    EXTERNAL external::libbpf)
