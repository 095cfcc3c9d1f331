add_subdirectory(decision)
add_subdirectory(format)
