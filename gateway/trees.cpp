#include "gateway/trees.h"

#include "gateway/media.h"
#include "gateway/names.h"
#include "gateway/names_in_text.h"
#include "gateway/zip.h"

#include <nlohmann/json.hpp>

#include <list>

namespace bulkhead::gateway {
namespace {

// The directories that an answer is in the middle of. The server asks for each piece as the client reads.
class Descent {
  public:
    struct Level {
        Opened directory;
        std::string shown; // its path in the answer
        Names names;
        bool is_all_visible;
        bool has_begun = false;

        Level(const Access &access, Opened opened, std::string path, size_t &room)
            : directory(std::move(opened)), shown(std::move(path)), names(directory.fd.get(), room),
              is_all_visible(access.sees_all_in(directory.place)) {}
    };

    explicit Descent(Access access) : access_(std::move(access)) {}

    void enter(Opened directory, std::string shown) {
        levels_.emplace_back(access_, std::move(directory), std::move(shown), room_);
    }
    void leave() { levels_.pop_back(); }
    [[nodiscard]] size_t depth() const { return levels_.size(); }
    [[nodiscard]] Level &here() { return levels_.back(); }

    Result<std::optional<std::string>> next_visible() {
        auto name = TRY(here().names.next());
        while (name && !here().is_all_visible && !access_.may_see(child_of(here().directory.place, *name))) {
            name = TRY(here().names.next());
        }
        return name;
    }

    Checked<Opened> open(const std::string &name) { return access_.open_child(here().directory, name); }

  private:
    Access access_;
    size_t room_ = room_for_names;
    std::list<Level> levels_;
};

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

    Listing(Access access, Opened directory, const std::string &path, size_t depth)
        : descent(std::move(access)), max_depth(depth), head(R"({"path":)" + json_text(path)) {
        descent.enter(std::move(directory), path);
    }

    Result<bool> write_more(std::string &text) {
        text += std::exchange(head, "");
        Descent::Level &level = descent.here();
        const auto next = descent.next_visible();
        if (!next && level.has_begun) {
            return Failure(next.error());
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

    void write_entry(const std::string &name, std::string &text) {
        Descent::Level &level = descent.here();
        struct stat status{};
        if (fstatat(level.directory.fd.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
            return;
        }
        std::string path = child_of(level.shown, spelled_name(name));
        text += std::exchange(level.has_begun, true) ? "," : R"(,"entries":[)";
        // Building a JSON object for each entry would take longer than its stat.
        fmt::format_to(std::back_inserter(text), R"({{"modified":{},"name":{},"path":{},"size":{},"type":"{}"}})",
                       status.st_mtim.tv_sec, json_text(name_of(path)), json_text(path), status.st_size,
                       type_of(status.st_mode));
        if (auto child = S_ISDIR(status.st_mode) && descent.depth() < max_depth ? descent.open(name) : refuse(0, "");
            child && S_ISDIR(child->status.stx_mode)) {
            text.pop_back();
            descent.enter(std::move(*child), std::move(path));
        }
    }
};

struct Archive {
    Descent descent;
    std::optional<Opened> top; // until it is added
    Zip zip;

    Archive(Access access, Opened opened) : descent(std::move(access)), top(std::move(opened)) {}

    Result<bool> write_more(std::string &bytes) {
        const bool has_more = zip.is_busy() || TRY(add_next());
        TRY(zip.is_busy() ? zip.compress_more() : Result<>());
        bytes += zip.take_output();
        return has_more;
    }

    Result<> add(Opened opened, const std::string &directory) {
        std::string name = directory + spelled_name(name_of(opened.place));
        std::ranges::replace(name, '\\', '_'); // some programs would take it for a slash, and `..\x` for a way out
        if (descent.depth() > max_tree_depth) {
            return fail("the tree is too deep");
        }
        if (S_ISREG(opened.status.stx_mode)) {
            return zip.add(name, opened.status, std::move(opened.fd));
        }
        TRY(zip.add(name, opened.status, {}));
        descent.enter(std::move(opened), name + "/");
        return {};
    }

    Result<bool> add_next() {
        if (top) {
            TRY(add(*std::exchange(top, std::nullopt), ""));
        } else if (descent.depth() == 0) {
            return zip.finish();
        } else if (const auto name = TRY(descent.next_visible()); !name) {
            descent.leave();
        } else if (auto entry = descent.open(*name)) {
            TRY(add(std::move(*entry), descent.here().shown));
        } else if (entry.error().status >= 500) {
            return fail("{}", entry.error().detail);
        }
        return true;
    }
};

} // namespace

http::Response answer_tree(Access access, Opened directory, const std::string &path, size_t depth) {
    const auto listing = std::make_shared<Listing>(std::move(access), std::move(directory), spelled_name(path), depth);
    return {200, {{"Content-Type", "application/json"}}, std::bind_front(&Listing::write_more, listing)};
}

// A client that knows only the plain parameter, such as curl, saves each as archive.zip.
http::Response answer_archive(Access access, Opened top) {
    const std::string disposition =
        "attachment; filename=archive.zip; " + filename_parameter(std::string(name_of(top.place)) + ".zip");
    const auto archive = std::make_shared<Archive>(std::move(access), std::move(top));
    return {200,
            {{"Content-Type", "application/zip"}, {"Content-Disposition", disposition}},
            std::bind_front(&Archive::write_more, archive)};
}

} // namespace bulkhead::gateway
