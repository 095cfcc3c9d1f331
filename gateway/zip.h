// Writes a zip as a stream. A zip ends with a directory of all its entries, which the libraries keep in memory: over
// 100 MB for a million. This one keeps it in a temporary file.
#pragma once

#include "base/fd.h"

#include <sys/stat.h>
#include <zlib.h>

#include <span>

namespace bulkhead::gateway {

// Each call writes a bounded piece, for the caller to take.
class Zip {
  public:
    Zip();
    Zip(const Zip &) = delete;
    Zip &operator=(const Zip &) = delete;
    ~Zip() { deflateEnd(&stream_); }

    // A directory, or a regular file that stays open until is_busy() is false. `name` is UTF-8.
    Result<> add(const std::string &name, const struct statx &status, int file);
    [[nodiscard]] bool is_busy() const { return entry_.file >= 0; } // with a file's contents
    // If the file cannot be read, is_busy() stays true and drop_entry() lets the zip go on.
    Result<> compress_more();
    // Ends the file's data, and leaves it out of the zip's directory so that it is not extracted.
    void drop_entry();
    Result<bool> finish(); // whether it must be called again

    std::string take_output() { return std::exchange(output_, {}); }

  private:
    struct Entry {
        std::string name;
        struct statx status{};
        int file = -1;
        uint64_t start = 0, size = 0, unread = 0, stored = 0;
        uint32_t checksum = 0;

        [[nodiscard]] bool is_large() const;
        [[nodiscard]] std::string times() const;
        // What both of its headers have.
        [[nodiscard]] std::string fields(uint32_t sum, uint64_t stored_size, uint64_t plain_size,
                                         const std::string &extra) const;
    };

    void write(std::string_view bytes);
    void deflate_block(std::span<Bytef> plain);
    Result<> end_entry();

    std::string output_;
    z_stream stream_{};
    Entry entry_{};
    uint64_t offset_ = 0, entries_ = 0;
    os::Fd spilled_;         // the start of the directory
    uint64_t unspilled_ = 0; // how much of that has been written out
    std::string directory_;  // the rest
};

} // namespace bulkhead::gateway
