#include "gateway/trees.h"

#include "base/text.h"
#include "gateway/names.h"
#include "gateway/zip.h"

#include <nlohmann/json.hpp>

namespace bulkhead::gateway {
namespace {

Result<std::optional<std::string>> next_visible(Names &names, const Access &access, const Opened &directory) {
    auto name = TRY(names.next());
    while (name && !access.may_see(child_of(directory.place, *name))) {
        name = TRY(names.next());
    }
    return name;
}

const char *type_of(mode_t mode) {
    if (S_ISREG(mode) || S_ISDIR(mode)) {
        return S_ISREG(mode) ? "file" : "directory";
    }
    return S_ISLNK(mode) ? "symlink" : "other";
}

// Ends an object whose other fields are written. A directory that is too deep or unreadable has no `entries`.
bool write_entries(Connection &connection, const Access &access, const Opened &directory, const std::string &path,
                   int depth, size_t &room) {
    Names names(directory.fd.get(), room);
    auto next = next_visible(names, access, directory);
    if (!next) {
        return connection.write("}");
    }
    bool is_wanted = connection.write(R"(,"entries":[)");
    for (const char *separator = ""; is_wanted && next && *next; next = next_visible(names, access, directory)) {
        const std::string &name = **next;
        struct stat status{};
        if (fstatat(directory.fd.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
            continue;
        }
        std::string text = json_text({{"name", name},
                                      {"path", child_of(path, name)},
                                      {"type", type_of(status.st_mode)},
                                      {"size", status.st_size},
                                      {"modified", status.st_mtim.tv_sec}});
        text.pop_back();
        connection.write(std::exchange(separator, ",") + text);
        const auto child = S_ISDIR(status.st_mode) && depth > 1 ? access.open_child(directory, name) : refuse(0, "");
        is_wanted = child ? write_entries(connection, access, *child, child_of(path, name), depth - 1, room)
                          : connection.write("}");
    }
    if (!next) {
        connection.abort();
    }
    return connection.write("]}");
}

bool add_to_zip(Zip &zip, const Access &access, const Opened &opened, std::string name, int depth, size_t &room) {
    std::ranges::replace(name, '\\', '_'); // some programs would take it for a slash, and `..\x` for a way out
    if (depth > max_tree_depth || !zip.add(name, opened.status, opened.fd.get())) {
        return false;
    }
    if (S_ISREG(opened.status.stx_mode)) {
        return true;
    }
    Names names(opened.fd.get(), room);
    auto next = next_visible(names, access, opened);
    for (; next && *next; next = next_visible(names, access, opened)) {
        const std::string &child = **next;
        const auto entry = access.open_child(opened, child);
        if (entry ? !add_to_zip(zip, access, *entry, name + "/" + (is_utf8(child) ? child : inert(child)), depth + 1,
                                room)
                  : entry.error().status >= 500) {
            return false;
        }
    }
    return next.has_value();
}

} // namespace

void send_tree(Connection &connection, const Access &access, const Opened &directory, const std::string &path,
               int depth) {
    connection.start(200, {{"Content-Type", "application/json"}}, std::nullopt);
    if (size_t room = room_for_names; connection.write(R"({"path":)" + json_text(path))) {
        write_entries(connection, access, directory, path, depth, room);
    }
    connection.finish();
}

void send_archive(Connection &connection, const Access &access, const Opened &top) {
    if (!connection.start(
            200, {{"Content-Type", "application/zip"}, {"Content-Disposition", "attachment; filename=archive.zip"}},
            std::nullopt)) {
        return;
    }
    Zip zip(std::bind_front(&Connection::write, &connection));
    const std::string name = top.place.substr(top.place.rfind('/') + 1);
    if (size_t room = room_for_names;
        !add_to_zip(zip, access, top, is_utf8(name) ? name : inert(name), 0, room) || !zip.finish()) {
        connection.abort();
    }
    connection.finish();
}

} // namespace bulkhead::gateway
