bulkhead_library(sandbox SUBFOLDERS spec host plan apply checkout supervisor learn PARTS api config)
