bulkhead_library(sandbox SANITIZED SOURCES gaps.cpp identity.cpp landlock.cpp launch.cpp plan.cpp PARTS control)
