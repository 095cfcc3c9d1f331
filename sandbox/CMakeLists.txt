bulkhead_library(sandbox SANITIZED SUBFOLDERS spec host plan apply checkout supervisor learn
                 PARTS control EXTERNAL Threads::Threads)
