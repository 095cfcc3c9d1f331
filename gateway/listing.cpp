#include "gateway/listing.h"

#include "base/text.h"
#include "gateway/names_in_text.h"

#include <nlohmann/json.hpp>

namespace bulkhead::gateway {
namespace {

const char *type_of(mode_t mode) {
    if (S_ISREG(mode) || S_ISDIR(mode)) {
        return S_ISREG(mode) ? "file" : "directory";
    }
    return S_ISLNK(mode) ? "symlink" : "other";
}

// The object of the current directory is open, with its other fields written. One that is too deep or unreadable gets
// no `entries`.
struct Listing {
    Descent descent;
    size_t max_depth;
    std::string head;

    Listing(Transfer transfer, Opened directory, const std::string &path, size_t depth)
        : descent(std::move(transfer)), max_depth(depth), head(R"({"path":)" + json_text(path)) {
        descent.enter(std::move(directory), path);
    }

    Result<bool> write_piece(std::string &text) {
        return descent.write_piece(text, std::bind_front(&Listing::write_more, this));
    }

    Result<bool> write_more(std::string &text) {
        text += std::exchange(head, "");
        Descent::Level &level = descent.here();
        const auto next = descent.next_visible();
        if (!next && level.has_begun) {
            return fail("{}: {}", quote(level.directory.place), next.error().message);
        }
        if (next && *next) {
            write_entry(**next, text);
            return true;
        }
        if (next) {
            text += level.has_begun ? "]" : R"(,"entries":[])";
        }
        text += "}";
        descent.leave();
        return descent.depth() != 0;
    }

    void write_entry(const Descent::Entry &entry, std::string &text) {
        Descent::Level &level = descent.here();
        struct stat status{};
        if (fstatat(level.directory.fd.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            (!entry.is_readable && !S_ISDIR(status.st_mode))) {
            return;
        }
        std::string path = child_of(level.shown, escaped_name(entry.name));
        text += std::exchange(level.has_begun, true) ? "," : R"(,"entries":[)";
        // Building a JSON object for each entry would take longer than its stat.
        fmt::format_to(std::back_inserter(text), R"({{"modified":{},"name":{},"path":{},"size":{},"type":"{}"}})",
                       status.st_mtim.tv_sec, json_text(name_of(path)), json_text(path), status.st_size,
                       type_of(status.st_mode));
        if (auto child = S_ISDIR(status.st_mode) && descent.depth() < max_depth ? descent.open(entry) : refuse(0, "");
            child && child->is_directory()) {
            text.pop_back();
            descent.enter(std::move(*child), std::move(path));
        }
    }
};

} // namespace

http::Response answer_listing(Transfer transfer, Opened directory, const std::string &path, size_t depth) {
    const auto listing =
        std::make_shared<Listing>(std::move(transfer), std::move(directory), escaped_name(path), depth);
    return {200, {{"Content-Type", "application/json"}}, std::bind_front(&Listing::write_piece, listing)};
}

} // namespace bulkhead::gateway
