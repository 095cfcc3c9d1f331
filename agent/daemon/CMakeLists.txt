bulkhead_library(daemon
    SOURCES configuration.cpp daemon.cpp generation.cpp last_good.cpp launch_log.cpp projects.cpp queries.cpp
            recorder.cpp requests.cpp sandboxes.cpp server.cpp watcher.cpp
    PARTS audit control kernel metrics)
