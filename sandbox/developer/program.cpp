#include "sandbox/developer/program.h"

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/spec/home.h"
#include "site/resolve.h"

#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

constexpr size_t max_interpreter_line = 256; // as in the kernel
constexpr int max_interpreters = 3;

bool is_program(const std::string &file) {
    struct stat status{};
    return stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(file.c_str(), X_OK) == 0;
}

// No more than these: the directory around a program may be ~/Downloads, or may hold its login.
std::vector<std::string> trees_of(const std::string &program) {
    if (const size_t at = program.find("/node_modules/"); at != std::string::npos) {
        return {program.substr(0, at) + "/node_modules"};
    }
    for (std::string_view part = program; part.size() > 1; part = parent_of(part)) {
        const std::string_view above = name_of(parent_of(part));
        if (above == "versions" || above == "releases") {
            return {std::string(part)};
        }
    }
    const std::string prefix(parent_of(parent_of(program)));
    if (name_of(parent_of(program)) != "bin" || prefix.size() <= 1) {
        return {program};
    }
    return {prefix + "/bin", prefix + "/lib", prefix + "/lib64", prefix + "/libexec", prefix + "/pyvenv.cfg"};
}

} // namespace

std::string find_program(const std::string &command) {
    const char *path = getenv("PATH");
    if (command.find('/') != std::string::npos) {
        return command;
    }
    std::string first; // of the files that cannot be executed
    for (const std::string &directory : split(path != nullptr ? path : "/usr/bin:/bin", ':')) {
        std::string file = fmt::format("{}/{}", directory, command);
        if (is_program(file)) {
            return file;
        }
        if (struct stat status{}; first.empty() && stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
            first = file;
        }
    }
    return first;
}

std::string interpreter_of(const std::string &file) {
    std::string line(max_interpreter_line, '\0');
    const auto opened = os::open_file(file, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    line.resize(opened ? std::max<ssize_t>(read(opened->get(), line.data(), line.size()), 0) : 0);
    std::vector<std::string> words = split(line.starts_with("#!") ? line.substr(2, line.find('\n') - 2) : "", ' ');
    std::erase_if(words, [](const std::string &word) { return name_of(word) == "env" || word.starts_with('-'); });
    return words.empty() ? "" : words.front();
}

policy::Entries installation_of(const std::string &command, const policy::RuleSet &rules, const std::string &home) {
    const auto is_writable = [&](const std::string &path) { return (policy::rights_at(rules, path) & BH_WRITE) != 0; };
    policy::Entries entries;
    std::string program = find_program(command);
    for (int depth = 0; depth < max_interpreters && is_program(program); depth++) {
        const site::Resolved place =
            site::resolve(program.starts_with('/') ? program : site::real_path(".") + '/' + program);
        if (is_writable(place.path) || std::ranges::any_of(place.links, is_writable)) {
            break;
        }
        for (const std::string &tree : trees_of(place.path)) {
            if (policy::rights_at(rules, tree) == 0 && !holds_keys(tree, home)) {
                entries.push_back({policy::Kind::read_only, tree, "the command", true});
            }
        }
        const std::string interpreter = interpreter_of(place.path);
        program = interpreter.empty() ? "" : find_program(interpreter);
    }
    return entries;
}

} // namespace bulkhead::sandbox
