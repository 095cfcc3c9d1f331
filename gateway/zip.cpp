// The records are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.
#include "gateway/zip.h"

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

Zip::Zip(std::function<bool(std::string_view)> output) : output_(std::move(output)) {
    deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY); // an error shows at first use
}

bool Zip::write(std::string_view bytes) {
    offset_ += bytes.size();
    return output_(bytes);
}

bool Zip::compress(int fd, uint64_t size, uint32_t &checksum) {
    std::array<Bytef, zip_block_size> plain;
    std::array<Bytef, zip_block_size> deflated;
    int status = deflateReset(&stream_);
    while (status == Z_OK) {
        if (stream_.avail_in == 0 && size > 0) {
            const ssize_t got = read(fd, plain.data(), std::min<uint64_t>(size, plain.size()));
            if (got <= 0) {
                return false;
            }
            size -= got;
            checksum = crc32(checksum, plain.data(), got);
            stream_.next_in = plain.data();
            stream_.avail_in = got;
        }
        stream_.next_out = deflated.data();
        stream_.avail_out = deflated.size();
        status = deflate(&stream_, size == 0 ? Z_FINISH : Z_NO_FLUSH);
        if (!write({reinterpret_cast<const char *>(deflated.data()), deflated.size() - stream_.avail_out})) {
            return false;
        }
    }
    return status == Z_STREAM_END;
}

bool Zip::spill_directory() {
    std::error_code reported_by_open;
    if (!spilled_) {
        spilled_ = os::open_file(std::filesystem::temp_directory_path(reported_by_open), O_TMPFILE | O_RDWR)
                       .value_or(os::Fd());
    }
    return !spilled_ ||
           os::write_all(spilled_.get(), std::exchange(directory_, {})); // with no such file, it stays in memory
}

bool Zip::add(const std::string &name, const struct statx &status, int fd) {
    const bool is_file = S_ISREG(status.stx_mode);
    const std::string whole_name = is_file ? name : name + "/";
    const uint64_t size = is_file ? status.stx_size : 0;
    const bool is_large = size > see_zip64 / 16 * 15; // it may grow a little
    const std::string common = packed({{is_large ? needs_zip64 : 20, 2},
                                       {name_is_utf8 | (is_file ? sizes_follow : 0), 2},
                                       {is_file ? Z_DEFLATED : 0, 2},
                                       {dos_time(status.stx_mtime.tv_sec), 4}});
    const std::string modified = packed({{0x5455, 2}, {5, 2}, {1, 1}, {status.stx_mtime.tv_sec, 4}});
    const auto sizes_and_name = [&](uint32_t checksum, uint64_t stored, uint64_t plain, const std::string &extra) {
        return packed({{checksum, 4}, {stored, 4}, {plain, 4}, {whole_name.size(), 2}, {extra.size(), 2}});
    };

    const uint64_t start = offset_;
    std::string extra = modified + (is_large ? packed({{1, 2}, {16, 2}, {0, 8}, {0, 8}}) : "");
    const uint64_t unknown = is_large ? see_zip64 : 0;
    if (whole_name.size() > UINT16_MAX ||
        !write("PK\3\4" + common + sizes_and_name(0, unknown, unknown, extra) + whole_name + extra)) {
        return false;
    }
    const uint64_t contents = offset_;
    uint32_t checksum = 0;
    if (is_file && !compress(fd, size, checksum)) {
        return false;
    }
    const uint64_t stored = offset_ - contents;
    if (is_file && !write("PK\7\10" + packed({{checksum, 4}, {stored, is_large ? 8 : 4}, {size, is_large ? 8 : 4}}))) {
        return false;
    }

    const bool is_wide = is_large || start >= see_zip64;
    extra = modified + (is_wide ? packed({{1, 2}, {24, 2}, {size, 8}, {stored, 8}, {start, 8}}) : "");
    directory_ += "PK\1\2" + packed({{made_on_unix, 2}}) + common +
                  sizes_and_name(checksum, is_wide ? see_zip64 : stored, is_wide ? see_zip64 : size, extra) +
                  packed({{0, 6}, {0, 2}, {status.stx_mode & (S_IFMT | 0777), 2}, {is_wide ? see_zip64 : start, 4}}) +
                  whole_name + extra;
    entries_++;
    return directory_.size() < directory_in_memory || spill_directory();
}

bool Zip::finish() {
    const uint64_t start = offset_;
    std::array<char, zip_block_size> block{};
    for (ssize_t size = 0; spilled_ && (size = pread(spilled_.get(), block.data(), block.size(),
                                                     static_cast<off_t>(offset_ - start))) != 0;) {
        if (size < 0 || !write({block.data(), static_cast<size_t>(size)})) {
            return false;
        }
    }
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
    return write(directory_ + "PK\5\6" +
                 packed({{0, 4},
                         {few, 2},
                         {few, 2},
                         {std::min(end - start, see_zip64), 4},
                         {std::min(start, see_zip64), 4},
                         {0, 2}}));
}

} // namespace bulkhead::gateway
