#include "sandbox/advice.h"

#include "base/text.h"
#include "sandbox/developer/program.h"
#include "sandbox/spec/home.h"

#include <algorithm>
#include <cstring>

namespace bulkhead::sandbox {
namespace {

Result<> refuse_sensitive(const std::string &path, bool writes) {
    const std::string home = own_home().empty() ? "" : site::resolve(own_home()).path;
    if (holds_keys(path, home)) {
        return fail("none is advised: a rule for {} would open keys", quote(path));
    }
    if (writes && holds_start_up_files(path, home)) {
        return fail("none is advised: programs outside would run what is written to {}", quote(path));
    }
    return {};
}

} // namespace

std::string shell_word(const std::string &text) {
    const auto is_plain = [](unsigned char byte) {
        return isalnum(byte) != 0 || byte >= 0x80 || strchr("/._-+@%,:=", byte) != nullptr;
    };
    if (const std::string escaped = quote(text); escaped != text) { // `$'...'` reads the same escapes
        return "$'" + replaced(escaped.substr(1, escaped.size() - 2), "'", "\\'") + "'";
    }
    return std::ranges::all_of(text, is_plain) ? text : "'" + replaced(text, "'", "'\\''") + "'";
}

Options Grant::added_to(Options options) const {
    if (flag == "--socket") {
        options.sockets.push_back(path);
    } else {
        (flag == "--rw" ? options.read_write : options.read_only).push_back(path);
    }
    return options;
}

std::string Grant::advice() const {
    return fmt::format("{}add {} {}", to_touch.empty() ? "" : fmt::format("run touch {}, and ", shell_word(to_touch)),
                       flag, shell_word(path));
}

Result<Grant> narrowest_grant(const policy::Inquiry &inquiry) {
    const bool writes = inquiry.access == "write";
    const char *for_files = writes ? "--rw" : "--ro";
    Grant grant{inquiry.access == "connect" ? "--socket" : for_files, inquiry.path};
    if (const site::Resolved place = site::resolve(inquiry.path); writes && place.error == ENOENT) {
        // A program that makes a directory wants to fill it as it likes.
        grant.path.resize(std::min(grant.path.find('/', place.reached + 1), grant.path.size()));
        if (grant.path == inquiry.path && !names_a_file(grant.path)) {
            grant.to_touch = grant.path;
        }
    }
    TRY(refuse_sensitive(grant.path, writes));
    if (grant.path != inquiry.path && names_a_file(grant.path)) {
        grant.path += '/';
    }
    return grant;
}

std::string advice_to_execute(const Plan &plan, const std::string &command) {
    std::string program = find_program(command);
    for (int depth = 0; depth < 2 && !program.empty(); depth++) { // and then its interpreter
        const policy::Inquiry inquiry = site::inquire("execute", program, site::as_written, 0);
        const policy::Verdict verdict = decide(plan.node(), plan.subject, inquiry.question());
        if (verdict.reason == BH_UNDECLARED) {
            const auto grant = narrowest_grant(inquiry);
            return fmt::format("no rule grants {}; {}", quote(inquiry.path),
                               grant ? grant->advice() : grant.error().message);
        }
        if (verdict.refuses() && !verdict.rules.empty()) {
            return "the rule is " + verdict.rules.front();
        }
        const std::string interpreter = interpreter_of(inquiry.path);
        program = interpreter.empty() ? "" : find_program(interpreter);
    }
    return "";
}

} // namespace bulkhead::sandbox
