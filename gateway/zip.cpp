// The records are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.
#include "gateway/zip.h"

#include "base/text.h"

#include <algorithm>
#include <array>
#include <filesystem>

namespace bulkhead::gateway {
namespace {

constexpr size_t zip_block_size = 32 << 10;
constexpr size_t directory_in_memory = 256 << 10;
constexpr uint64_t see_zip64 = UINT32_MAX;
constexpr uint64_t needs_zip64 = 45, made_on_unix = 3 << 8 | needs_zip64;
constexpr uint64_t sizes_follow = 1 << 3, name_is_utf8 = 1 << 11;

// Each is a value and its width in bytes.
std::string packed(std::initializer_list<std::pair<uint64_t, int>> fields) {
    std::string bytes;
    for (const auto &[value, width] : fields) {
        for (int byte = 0; byte < width; byte++) {
            bytes += static_cast<char>(value >> (8 * byte));
        }
    }
    return bytes;
}

uint64_t dos_time(time_t seconds) {
    tm at{};
    localtime_r(&seconds, &at);
    return std::clamp(at.tm_year - 80, 0, 127) * (1ULL << 25) | (at.tm_mon + 1) << 21 | at.tm_mday << 16 |
           at.tm_hour << 11 | at.tm_min << 5 | at.tm_sec / 2;
}

} // namespace

bool Zip::Entry::is_large() const {
    return size > see_zip64 / 16 * 15; // it may grow a little
}

std::string Zip::Entry::times() const {
    return packed({{0x5455, 2}, {5, 2}, {1, 1}, {status.stx_mtime.tv_sec, 4}});
}

std::string Zip::Entry::fields(uint32_t sum, uint64_t stored_size, uint64_t plain_size,
                               const std::string &extra) const {
    const bool is_file = S_ISREG(status.stx_mode);
    return packed({{is_large() ? needs_zip64 : 20, 2},
                   {name_is_utf8 | (is_file ? sizes_follow : 0), 2},
                   {is_file ? Z_DEFLATED : 0, 2},
                   {dos_time(status.stx_mtime.tv_sec), 4},
                   {sum, 4},
                   {stored_size, 4},
                   {plain_size, 4},
                   {name.size(), 2},
                   {extra.size(), 2}});
}

Zip::Zip() {
    deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY); // an error shows at first use
}

void Zip::write(std::string_view bytes) {
    offset_ += bytes.size();
    output_ += bytes;
}

Result<> Zip::add(const std::string &name, const struct statx &status, int file) {
    const bool is_file = S_ISREG(status.stx_mode);
    const uint64_t size = is_file ? status.stx_size : 0;
    entry_ = {is_file ? name : name + "/", status, is_file ? file : -1, offset_, size, size};
    if (entry_.name.size() > UINT16_MAX || (is_file && deflateReset(&stream_) != Z_OK)) {
        return fail("cannot add {}", inert(name));
    }
    const std::string extra = entry_.times() + (entry_.is_large() ? packed({{1, 2}, {16, 2}, {0, 8}, {0, 8}}) : "");
    const uint64_t unknown = entry_.is_large() ? see_zip64 : 0;
    write("PK\3\4" + entry_.fields(0, unknown, unknown, extra) + entry_.name + extra);
    return is_file ? Result<>() : end_entry();
}

// After the last block come the checksum and the sizes.
void Zip::deflate_block(std::span<Bytef> plain) {
    std::array<Bytef, zip_block_size> deflated;
    entry_.checksum = crc32(entry_.checksum, plain.data(), plain.size());
    stream_.next_in = plain.data();
    stream_.avail_in = plain.size();
    for (stream_.avail_out = 0; stream_.avail_out == 0;) {
        stream_.next_out = deflated.data();
        stream_.avail_out = deflated.size();
        deflate(&stream_, entry_.unread == 0 ? Z_FINISH : Z_NO_FLUSH); // it fails only on a stream that was not reset
        entry_.stored += deflated.size() - stream_.avail_out;
        write({reinterpret_cast<const char *>(deflated.data()), deflated.size() - stream_.avail_out});
    }
    if (entry_.unread == 0) {
        const int width = entry_.is_large() ? 8 : 4;
        write("PK\7\10" + packed({{entry_.checksum, 4}, {entry_.stored, width}, {entry_.size, width}}));
    }
}

Result<> Zip::compress_more() {
    std::array<Bytef, zip_block_size> plain;
    const ssize_t got = entry_.unread == 0
                            ? 0
                            : pread(entry_.file, plain.data(), std::min<uint64_t>(entry_.unread, plain.size()),
                                    static_cast<off_t>(entry_.size - entry_.unread));
    if (got <= 0 && entry_.unread != 0) {
        return got < 0 ? fail_errno("cannot read all of it") : fail("it shrank while it was read");
    }
    entry_.unread -= got;
    deflate_block({plain.data(), static_cast<size_t>(got)});
    return entry_.unread == 0 ? end_entry() : Result<>();
}

// The size that follows does not match the data, so a program that unzips a stream reports the entry.
void Zip::drop_entry() {
    entry_.unread = 0;
    deflate_block({});
    entry_ = {};
}

Result<> Zip::end_entry() {
    const Entry entry = std::exchange(entry_, {});
    const bool is_wide = entry.is_large() || entry.start >= see_zip64;
    const auto narrow = [&](uint64_t number) { return is_wide ? see_zip64 : number; };
    const std::string extra =
        entry.times() +
        (is_wide ? packed({{1, 2}, {24, 2}, {entry.size, 8}, {entry.stored, 8}, {entry.start, 8}}) : "");
    directory_ += "PK\1\2" + packed({{made_on_unix, 2}}) +
                  entry.fields(entry.checksum, narrow(entry.stored), narrow(entry.size), extra) +
                  packed({{0, 6}, {0, 2}, {entry.status.stx_mode & (S_IFMT | 0777), 2}, {narrow(entry.start), 4}}) +
                  entry.name + extra;
    entries_++;
    if (directory_.size() < directory_in_memory) {
        return {};
    }
    if (std::error_code reported_by_open; !spilled_) {
        spilled_ = os::open_file(std::filesystem::temp_directory_path(reported_by_open), O_TMPFILE | O_RDWR)
                       .value_or(os::Fd());
    }
    return spilled_ ? os::write_all(spilled_.get(), std::exchange(directory_, {}))
                    : Result<>(); // or it stays in memory
}

Result<bool> Zip::finish() {
    std::array<char, zip_block_size> block{};
    const ssize_t size =
        spilled_ ? pread(spilled_.get(), block.data(), block.size(), static_cast<off_t>(unspilled_)) : 0;
    if (size < 0) {
        return fail_errno("cannot read a temporary file");
    }
    if (size > 0) {
        write({block.data(), static_cast<size_t>(size)});
        unspilled_ += size;
        return true;
    }
    const uint64_t start = offset_ - unspilled_;
    const uint64_t end = offset_ + directory_.size();
    const uint64_t few = std::min<uint64_t>(entries_, UINT16_MAX);
    if (few == UINT16_MAX || end >= see_zip64) {
        directory_ += "PK\6\6" +
                      packed({{44, 8},
                              {made_on_unix, 2},
                              {needs_zip64, 2},
                              {0, 8},
                              {entries_, 8},
                              {entries_, 8},
                              {end - start, 8},
                              {start, 8}}) +
                      "PK\6\7" + packed({{0, 4}, {end, 8}, {1, 4}});
    }
    write(directory_ + "PK\5\6" +
          packed({{0, 4},
                  {few, 2},
                  {few, 2},
                  {std::min(end - start, see_zip64), 4},
                  {std::min(start, see_zip64), 4},
                  {0, 2}}));
    return false;
}

} // namespace bulkhead::gateway
