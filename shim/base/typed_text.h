// Words and numbers as people type them: with stray spaces and quotes, in either case, with a
// decimal comma or grouped digits. Independent of the locale, and nothing allocates.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace cuguard::typed {

using Spellings = std::initializer_list<std::string_view>;

/// With the no-break spaces and the byte order mark that arrive by copy and paste.
inline constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ", "\t", "\r", "\n", "\u00A0", "\u2009", "\u202F", "\u200B", "\uFEFF"});
inline constexpr auto kQuotes =
    std::to_array<std::string_view>({"\"", "'", "`", "\u2018", "\u2019", "\u201C", "\u201D"});

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
constexpr bool same_letter(char a, char b) { return lower(a) == lower(b); }

inline bool is_one_of(std::string_view word, Spellings spellings) {
  return std::ranges::any_of(spellings, [word](std::string_view spelling) {
    return std::ranges::equal(word, spelling, same_letter);
  });
}

/// Removes one of `marks` from the start of `text`, and tells whether there was one.
template <typename Marks>
bool take_first(std::string_view& text, const Marks& marks) {
  const auto mark = std::ranges::find_if(marks, [&](auto one) { return text.starts_with(one); });
  if (mark == marks.end()) return false;
  text.remove_prefix(mark->size());
  return true;
}

template <typename Marks>
bool take_last(std::string_view& text, const Marks& marks) {
  const auto mark = std::ranges::find_if(marks, [&](auto one) { return text.ends_with(one); });
  if (mark == marks.end()) return false;
  text.remove_suffix(mark->size());
  return true;
}

inline std::string_view without_spaces(std::string_view text) {
  while (take_first(text, kSpaces) || take_last(text, kSpaces)) {
  }
  return text;
}

inline std::string_view without_spaces_and_quotes(std::string_view text) {
  do {
    text = without_spaces(text);
  } while (take_first(text, kQuotes) || take_last(text, kQuotes));
  return text;
}

/// Removes the leading characters that `wanted` accepts, and returns them.
template <typename Wanted>
std::string_view take_while(std::string_view& text, Wanted wanted) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, wanted));
  text.remove_prefix(taken.size());
  return taken;
}

struct Number {
  std::string_view text;
  uint64_t digits = 0;
  int exponent = 0;  ///< The value is digits * 10^exponent.
  /// The ',' of "1,024" or the '.' of "1.024", which was read as a decimal mark but may have been
  /// meant to group thousands. Otherwise 0.
  char doubtful_mark = 0;

  /// The value times `unit`, rounded down. Empty when that is beyond 2^62.
  std::optional<uint64_t> times(uint64_t unit) const {
    constexpr uint64_t kMost = uint64_t{1} << 62U;
    __uint128_t value = __uint128_t{digits} * unit;
    for (int step = exponent; step < 0; ++step) value /= 10;
    for (int step = exponent; step > 0 && value <= kMost; --step) value *= 10;
    if (value > kMost) return std::nullopt;
    return static_cast<uint64_t>(value);
  }

  void append(std::string_view more, bool is_fraction) {
    constexpr uint64_t kFull = 1'000'000'000'000'000'000;
    for (const char digit : more) {
      const bool fits = digits < kFull;
      if (fits) digits = digits * 10 + static_cast<uint64_t>(digit - '0');
      if (fits && is_fraction) --exponent;
      if (!fits && !is_fraction) ++exponent;
    }
  }
};

/// Removes the groups that follow the first in "536,870,912" or "1 024". A single ",024" or ".024"
/// stays, unless the other mark follows it as the decimal one.
inline void take_groups(std::string_view& text, Number& number) {
  constexpr auto kMarks =
      std::to_array<std::string_view>({",", ".", "_", "'", " ", "\u00A0", "\u2009", "\u202F"});
  std::string_view rest = text;
  if (!take_first(rest, kMarks)) return;
  const std::array mark = {std::string_view(text.data(), text.size() - rest.size())};
  Number grouped = number;
  int groups = 0;
  rest = text;
  for (std::string_view ahead = rest; take_first(ahead, mark); rest = ahead, ++groups) {
    const std::string_view group = take_while(ahead, is_digit);
    if (group.empty()) break;
    if (group.size() != 3) return;
    grouped.append(group, false);
  }
  const bool has_fraction = rest.starts_with('.') || rest.starts_with(',');
  if (groups == 1 && !has_fraction && is_one_of(mark[0], {",", "."})) {
    number.doubtful_mark = mark[0][0];
    return;
  }
  number = grouped;
  text = rest;
}

inline void take_exponent(std::string_view& text, Number& number) {
  std::string_view rest = text;
  if (!take_first(rest, Spellings{"e+", "E+", "e", "E"})) return;
  const std::string_view digits = take_while(rest, is_digit);
  if (digits.empty() || digits.size() > 2) return;
  int exponent = 0;
  for (const char digit : digits) exponent = exponent * 10 + (digit - '0');
  number.exponent += exponent;
  number.doubtful_mark = 0;
  text = rest;
}

/// Removes a number that is not negative from the start of `text`, and the spaces after it.
inline std::optional<Number> take_number(std::string_view& text) {
  std::string_view rest = text;
  take_first(rest, Spellings{"+"});
  Number number;
  const std::string_view whole = take_while(rest, is_digit);
  number.append(whole, false);
  if (!whole.empty() && whole.size() <= 3 && whole[0] != '0') take_groups(rest, number);
  std::string_view fraction;
  if (take_first(rest, Spellings{".", ","})) fraction = take_while(rest, is_digit);
  if (whole.empty() && fraction.empty()) return std::nullopt;
  number.append(fraction, true);
  take_exponent(rest, number);
  number.text = {text.data(), text.size() - rest.size()};
  text = without_spaces(rest);
  return number;
}

}  // namespace cuguard::typed
