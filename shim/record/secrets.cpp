#include "record/secrets.h"

namespace cuguard::record {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_letter(char letter) { return (letter | ' ') >= 'a' && (letter | ' ') <= 'z'; }

/// By whole parts or their ends, so that --tokenizer and --max-tokens stay readable.
bool names_secret(std::string_view name) {
  constexpr std::array kEndings = {"token",        "secret",     "secrets",    "password",
                                   "passwd",       "apikey",     "passphrase", "credentials",
                                   "accesskey",    "credential", "secretkey",  "privatekey",
                                   "authorization"};
  constexpr std::array kWholeParts = {"key", "pass", "pwd", "auth", "sig", "signature", "bearer"};
  Text<64> part;
  for (size_t index = 0; index <= name.size(); ++index) {
    if (index < name.size() && is_letter(name[index])) {
      part << static_cast<char>(name[index] | ' ');
      continue;
    }
    const std::string_view seen = part.view();
    if (std::ranges::any_of(kEndings, [&](const char* end) { return seen.ends_with(end); }) ||
        std::ranges::any_of(kWholeParts, [&](const char* whole) { return seen == whole; })) {
      return true;
    }
    part.cut();
  }
  return false;
}

size_t known_token_start(std::string_view word) {
  constexpr size_t kLeastLength = 20;
  for (const char* prefix : {"hf_", "sk-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-",
                             "xoxp-", "AKIA", "ASIA", "AIza", "eyJ", "nvapi-", "wandb_v1_"}) {
    const size_t start = word.find(prefix);
    if (start == kNowhere || (start > 0 && is_letter(word[start - 1]))) continue;
    const std::string_view rest = after(word, start);
    const bool is_file = contains(rest, "/") || (contains(rest, ".") && !rest.starts_with("eyJ"));
    if (rest.size() >= kLeastLength && !is_file) return start;
  }
  return kNowhere;
}

}  // namespace

SecretMask::Span SecretMask::secret_in(std::string_view word) {
  if (word.empty() || word == "=") return {};
  const bool follows_name = next_is_secret_ && !word.starts_with("--");
  next_is_secret_ = false;
  if (follows_name) return {0, word.size(), true};

  size_t start = known_token_start(word);
  size_t name_start = 0;
  if (const size_t scheme = word.find("://"); scheme != kNowhere) {
    const std::string_view rest = after(word, scheme + 3);
    if (const size_t at = rest.rfind('@'); at != kNowhere) {
      const size_t colon = rest.find(':');
      const size_t first = std::min(start, scheme + 3 + (colon < at ? colon + 1 : 0));
      return {first, contains(rest, "?") ? word.size() : scheme + 3 + at};
    }
  }
  for (size_t index = 0; index < word.size() && index < start; ++index) {
    if (word[index] == '/') name_start = index + 1;
    if (word[index] != '=' && word[index] != ':') continue;
    if (names_secret({word.data() + name_start, index - name_start})) {
      next_is_secret_ = index + 1 == word.size() && word[index] == ':';
      return {index + 1, word.size(), true};
    }
    name_start = index + 1;
  }
  if (start != kNowhere) return {start, word.size()};
  next_is_secret_ = word.starts_with('-') && name_start == 0 && names_secret(word);
  return {};
}

}  // namespace cuguard::record
