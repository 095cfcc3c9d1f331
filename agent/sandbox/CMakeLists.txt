bulkhead_library(sandbox SANITIZED
    SOURCES gaps.cpp identity.cpp landlock.cpp launch.cpp mount_plan.cpp mounts.cpp namespace.cpp plan.cpp territory.cpp
            views.cpp
    PARTS control)
