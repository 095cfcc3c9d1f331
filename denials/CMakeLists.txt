bulkhead_library(denials PARTS format EXTERNAL external::sqlite3)
add_subdirectory(fleet)
