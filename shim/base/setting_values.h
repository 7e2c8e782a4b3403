// Reads the sizes and durations of settings, and says what is wrong with one that cannot be read.
#pragma once

#include "typed_text.h"

namespace cuguard::typed {

/// The end of a sentence that starts with NAME=VALUE, in pieces. Empty when nothing is wrong.
struct Complaint {
  std::array<std::string_view, 5> pieces{};
  explicit operator bool() const { return !pieces[0].empty(); }
};

inline constexpr uint64_t kMebibyte = uint64_t{1} << 20U;
inline constexpr uint64_t kSecond = 1'000'000'000;
inline constexpr Complaint kTooLarge = {{"is too large"}};
inline constexpr Complaint kAmbiguous = {
    {"is ambiguous: the mark may group thousands or start a fraction. Write the number without it, "
     "or with other than three decimals"}};

inline uint64_t bytes_in(std::string_view unit) {
  if (is_one_of(unit, {"b", "byte", "bytes"})) return 1;
  if (is_one_of(unit, {"k", "kb", "ki", "kib", "kilobytes"})) return uint64_t{1} << 10U;
  if (is_one_of(unit, {"m", "mb", "mi", "mib", "megabyte", "megabytes"})) return kMebibyte;
  if (is_one_of(unit, {"g", "gb", "gi", "gib", "gigabyte", "gigabytes"})) return kMebibyte << 10U;
  if (is_one_of(unit, {"t", "tb", "ti", "tib"})) return kMebibyte << 20U;
  return 0;
}

inline uint64_t nanoseconds_in(std::string_view unit) {
  if (is_one_of(unit, {"ms", "msec", "milliseconds"})) return kSecond / 1000;
  if (is_one_of(unit, {"s", "sec", "secs", "second", "seconds"})) return kSecond;
  if (is_one_of(unit, {"m", "min", "mins", "minute", "minutes"})) return 60 * kSecond;
  if (is_one_of(unit, {"h", "hr", "hrs", "hour", "hours"})) return 3600 * kSecond;
  if (is_one_of(unit, {"d", "day", "days"})) return 86400 * kSecond;
  return 0;
}

/// `advice` ends the complaint about a text that is no size at all.
inline Complaint read_size(std::string_view text, std::string_view advice, uint64_t& bytes) {
  if (text.starts_with('-')) return {{"is negative: ", advice}};
  const std::optional<Number> number = take_number(text);
  const uint64_t unit = text.empty() ? 1 : bytes_in(text);
  if (!number || unit == 0) return {{"is not a size: ", advice}};
  // 1.125G can only be a fraction, since no card has 1125G. 1.024M can be either.
  if (number->doubtful_mark == ',' || (number->doubtful_mark == '.' && unit <= kMebibyte)) {
    return kAmbiguous;
  }
  const std::optional<uint64_t> value = number->times(unit);
  if (!value) return kTooLarge;
  if (text.empty() && number->digits != 0 && *value < kMebibyte) {
    return {{"has no unit: write ", number->text, *value < 4 ? "G" : "M"}};
  }
  if (number->digits != 0 && *value == 0) return {{"is less than a byte: ", advice}};
  bytes = *value;
  return {};
}

/// `text` is what stands before the percent sign.
inline Complaint read_percentage(std::string_view text, uint32_t& millionths) {
  const std::optional<Number> number = take_number(text);
  if (!number || !text.empty()) return {{"is not a percentage: write one such as 2%"}};
  const std::optional<uint64_t> value = number->times(10'000);
  if (!value || *value >= 1'000'000) return {{"leaves nothing of the card: write less than 100%"}};
  if (number->digits != 0 && *value == 0) return {{"is too small: the least is 0.0001%"}};
  millionths = static_cast<uint32_t>(*value);
  return {};
}

/// HH:MM:SS, as schedulers write it. They disagree about 10:00, so that is not read.
inline Complaint read_clock(std::string_view text, uint64_t& nanoseconds) {
  uint64_t seconds = 0;
  for (int field = 0; field < 3; ++field) {
    const std::string_view digits = take_while(text, is_digit);
    const bool ends_well = field == 2 ? text.empty() : take_first(text, Spellings{":"});
    if (digits.empty() || digits.size() > 4 || !ends_well) {
      return {{"is ambiguous: write HH:MM:SS in full, or use a unit, as in 10m"}};
    }
    Number number;
    number.append(digits, false);
    seconds = seconds * 60 + number.digits;
  }
  nanoseconds = seconds * kSecond;
  return {};
}

/// "90", "2m" or "1h 30m".
inline Complaint read_duration(std::string_view text, uint64_t& nanoseconds) {
  if (text.find(':') != std::string_view::npos) return read_clock(text, nanoseconds);
  uint64_t total = 0;
  for (bool first = true; !text.empty(); first = false) {
    const std::optional<Number> number = take_number(text);
    const std::string_view name =
        take_while(text, [](char c) { return lower(c) >= 'a' && lower(c) <= 'z'; });
    text = without_spaces(text);
    const uint64_t unit = first && name.empty() && text.empty() ? kSecond : nanoseconds_in(name);
    if (!number || unit == 0) return {{"is not a duration: write one such as 90s, 2m or 1h"}};
    if (number->doubtful_mark == ',') return kAmbiguous;
    const std::optional<uint64_t> part = number->times(unit);
    if (!part || total + *part > uint64_t{1} << 62U) return kTooLarge;
    if (number->digits != 0 && *part == 0) return {{"is too short"}};
    total += *part;
  }
  nanoseconds = total;
  return {};
}

}  // namespace cuguard::typed
