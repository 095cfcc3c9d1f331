set(sources config.cpp config_files.cpp decision.cpp explain.cpp field.cpp glob.cpp job_rules.cpp learn.cpp list_edit.cpp membership.cpp objects.cpp
    owners.cpp
    path.cpp presets.cpp project.cpp project_edit.cpp resolve.cpp rules.cpp sandbox_policy.cpp settings.cpp site.cpp
    text.cpp units.cpp yaml.cpp)
# yaml-cpp's archive cannot go into a plugin.
set(yaml $<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,external::yaml-cpp,PkgConfig::yaml>)
bulkhead_library(policy SANITIZED SOURCES ${sources} EXTERNAL fmt::fmt ${yaml})
