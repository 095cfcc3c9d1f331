// The CSV of `migrate`. Its names become directories, and a BOM or CRLF must not change what it says.
#include "migrate/map.h"
#include "policy/format/project.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_map(const std::string &input) {
    const auto exists = [](const std::string &session) { return session == "s1"; };
    const auto map = migrate::parse_map(input, "map.csv", exists);
    if (!map) {
        return;
    }
    for (const auto &[session, project] : *map) {
        require(!session.empty() && session != "." && session != ".." && name_of(session) == session);
        require(project.empty() || policy::is_valid_name(project));
    }
    if (input.find_first_of("\"\r\xef") == std::string::npos) {
        std::string saved = "\ufeff";
        for (const char byte : input) {
            saved += byte == '\n' ? "\r\n" : std::string(1, byte);
        }
        require(migrate::parse_map(saved, "map.csv", exists).value_or(migrate::SessionMap()) == *map);
    }
}

} // namespace bulkhead::fuzz
