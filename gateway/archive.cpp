#include "gateway/archive.h"

#include "base/text.h"
#include "gateway/media.h"
#include "gateway/names_in_text.h"
#include "gateway/zip.h"

#include <sys/mman.h>

#include <algorithm>

namespace bulkhead::gateway {
namespace {

constexpr size_t room_for_omissions = 64 << 10;

std::string name_in_zip(const std::string &directory, std::string_view place) {
    std::string name = directory + spelled_name(name_of(place));
    std::ranges::replace(name, '\\', '_'); // some programs would take it for a slash, and `..\x` for a way out
    return name;
}

// As opposed to what has gone, or what no archive holds.
bool is_omission(const Refusal &refusal) {
    return refusal.status >= 500 || refusal.reason == "permission_denied" || refusal.reason == "bad_path";
}

class Archive {
  public:
    Archive(Transfer transfer, Opened top)
        : descent_(std::move(transfer)), report_name_(name_in_zip("", top.place) + ".omitted.txt"),
          top_(std::move(top)) {}

    Result<bool> write_piece(std::string &bytes) {
        return descent_.write_piece(bytes, std::bind_front(&Archive::write_more, this), file_);
    }

  private:
    Result<bool> write_more(std::string &bytes) {
        const bool has_more = zip_.is_busy() || TRY(add_next());
        if (zip_.is_busy()) {
            TRY(compress_more());
        }
        bytes += zip_.take_output();
        return has_more;
    }

    Result<> compress_more() {
        if (const auto compressed = zip_.compress_more(); !compressed) {
            if (!file_ || !zip_.is_busy()) { // the zip's own failure
                return compressed;
            }
            zip_.drop_entry();
            omit(file_name_, file_->place, compressed.error().message);
        }
        if (file_ && !zip_.is_busy()) {
            descent_.transfer().add_contents(*file_);
            file_.reset();
        }
        return {};
    }

    Result<bool> add_next() {
        if (top_) {
            const std::string name = name_in_zip("", top_->place);
            TRY(add(*std::exchange(top_, std::nullopt), name));
        } else if (descent_.depth() != 0) {
            TRY(add_next_entry());
        } else if (!omissions_.empty()) {
            TRY(add_report());
        } else {
            return zip_.finish();
        }
        return true;
    }

    Result<> add_next_entry() {
        const auto entry = descent_.next_visible();
        if (!entry && entry.error().code != ENOENT) { // which a directory gives once it is removed
            omit(descent_.here().shown, descent_.here().directory.place, entry.error().message);
        }
        if (!entry || !*entry) {
            descent_.leave();
            return {};
        }
        const std::string name = name_in_zip(descent_.here().shown, (*entry)->place);
        auto opened = descent_.depth() <= max_tree_depth ? descent_.open(**entry)
                                                         : refuse(400, "bad_path", "it lies over 256 levels deep");
        if (!opened && is_omission(opened.error())) {
            omit(name, (*entry)->place, opened.error().detail);
        }
        return opened ? add(std::move(*opened), name) : Result<>();
    }

    Result<> add(Opened opened, const std::string &name) {
        TRY(zip_.add(name, opened.status, opened.fd.get()));
        if (opened.is_directory()) {
            descent_.enter(std::move(opened), name + "/");
        } else {
            file_ = std::move(opened);
            file_name_ = name;
        }
        return {};
    }

    void omit(const std::string &name, const std::string &place, const std::string &cause) {
        descent_.transfer().log_omission(place, cause);
        if (omissions_.size() < room_for_omissions) {
            omissions_ += fmt::format("{}: {}\n", inert(name), cause);
        } else {
            unlisted_omissions_++;
        }
    }

    Result<> add_report() {
        if (unlisted_omissions_ != 0) {
            omissions_ += fmt::format("and {} more, which the gateway's log names\n", unlisted_omissions_);
        }
        const struct statx status{
            .stx_mode = S_IFREG | 0644, .stx_size = omissions_.size(), .stx_mtime = {time(nullptr)}};
        report_ = os::Fd(memfd_create("omitted", MFD_CLOEXEC));
        TRY(os::write_all(report_.get(), std::exchange(omissions_, {})));
        return zip_.add(report_name_, status, report_.get());
    }

    Descent descent_;
    Zip zip_;
    std::string report_name_;    // outside the top directory, so no file's name can collide with it
    std::optional<Opened> top_;  // until it is added
    std::optional<Opened> file_; // while it is compressed
    std::string file_name_;
    std::string omissions_;
    size_t unlisted_omissions_ = 0;
    os::Fd report_;
};

} // namespace

http::Response answer_archive(const http::Request &request, Transfer transfer, Opened top) {
    const std::string disposition =
        "attachment; " + filename_parameters(request, std::string(name_of(top.place)) + ".zip");
    const auto archive = std::make_shared<Archive>(std::move(transfer), std::move(top));
    return {200,
            {{"Content-Type", "application/zip"}, {"Content-Disposition", disposition}},
            std::bind_front(&Archive::write_piece, archive)};
}

} // namespace bulkhead::gateway
