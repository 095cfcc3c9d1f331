set(sources config.cpp decision.cpp field.cpp glob.cpp owners.cpp path.cpp presets.cpp project.cpp resolve.cpp
    rules.cpp sandbox_policy.cpp settings.cpp site.cpp text.cpp yaml.cpp)
bulkhead_library(policy SANITIZED SOURCES ${sources} EXTERNAL fmt::fmt PkgConfig::yaml)
