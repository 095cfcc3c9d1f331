foreach(part os kernel control audit metrics sandbox daemon cli)
    add_subdirectory(${part})
endforeach()
