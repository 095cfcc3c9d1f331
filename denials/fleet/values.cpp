#include "denials/fleet/values.h"

namespace bulkhead::fleet {

constexpr denials::Time epoch = std::chrono::sys_days(std::chrono::year(2000) / 1 / 1);

std::string as_bigint(int64_t number) {
    const uint64_t bytes = htobe64(number);
    return {reinterpret_cast<const char *>(&bytes), sizeof(bytes)};
}

std::string as_timestamp(denials::Time time) {
    return as_bigint((time - epoch).count());
}

std::string as_boolean(bool value) {
    return {value ? '\1' : '\0'};
}

std::string as_parameter(const denials::Condition::Value &value) {
    if (const auto *number = std::get_if<int64_t>(&value)) {
        return as_bigint(*number);
    }
    const auto *time = std::get_if<denials::Time>(&value);
    return time != nullptr ? as_timestamp(*time) : std::get<std::string>(value);
}

int64_t number_in(std::string_view bytes) {
    uint64_t number = 0;
    for (const unsigned char byte : bytes) {
        number = number << 8 | byte;
    }
    return static_cast<int64_t>(number);
}

denials::Time time_in(std::string_view bytes) {
    return bytes.empty() ? denials::Time() : epoch + std::chrono::microseconds(number_in(bytes));
}

} // namespace bulkhead::fleet
