foreach(part os kernel control audit metrics sandbox learn daemon cli)
    add_subdirectory(${part})
endforeach()
