// A file's name is bytes, and JSON and a zip take only Unicode. So each byte that is no part of UTF-8 is spelled as the
// private character U+10FE00 plus its value. So are the bytes of such a character itself, which keeps names distinct.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace bulkhead::gateway {

std::string escaped_name(std::string_view bytes);
std::string unescaped_name(std::string_view spelled);

std::string json_text(const nlohmann::json &value); // in ASCII, whatever bytes its strings hold

} // namespace bulkhead::gateway
