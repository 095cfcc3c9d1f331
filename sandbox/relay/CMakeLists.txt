bulkhead_library(relay PARTS sandbox EXTERNAL PkgConfig::openssl external::http_parser)
bulkhead_program(bulkhead-relay PARTS relay)
target_link_options(bulkhead-relay PRIVATE "$<${in_launcher}:-static-libstdc++;-static-libgcc>")
