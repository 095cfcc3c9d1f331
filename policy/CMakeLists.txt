add_subdirectory(decision)
add_subdirectory(format)
add_subdirectory(folder)
