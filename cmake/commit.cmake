# Writes OUTPUT, a source file that names the commit. It runs at each build, and touches the file only if that differs.
execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
    set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "namespace bulkhead::cli { const char *commit() { return \"${commit}\"; } }\n")
