bulkhead_library(sandbox SUBFOLDERS spec host plan apply checkout developer network supervisor learn PARTS api config)
add_subdirectory(relay)
