bulkhead_library(daemon
    SOURCES daemon.cpp denial_log.cpp launch_log.cpp projects.cpp requests.cpp sandboxes.cpp server.cpp watcher.cpp
    PARTS audit control kernel metrics)
target_compile_definitions(bulkhead_daemon PUBLIC BULKHEAD_VERSION="${PROJECT_VERSION}")
