bulkhead_library(daemon
    SOURCES configuration.cpp container_grants.cpp daemon.cpp generation.cpp jobs.cpp label_notes.cpp last_good.cpp
            launch_log.cpp pods.cpp projects.cpp queries.cpp recorder.cpp requests.cpp sandboxes.cpp server.cpp
            watcher.cpp workloads.cpp
    PARTS audit control kernel kubernetes metrics)
