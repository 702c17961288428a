// The lines and words of a rule file, whatever its format, and the items that its lists are made of.
#pragma once

#include <flowkeel/policy/policy.hh>

#include <span>
#include <stdexcept>

namespace flowkeel::policy {

// What is wrong with the line in hand.
using Fault = std::invalid_argument;

// Takes the first line off `text`.
std::string_view take_line(std::string_view& text);
// Takes what comes before `separator` off `text`, and the separator.
std::string_view take_until(std::string_view& text, char separator);
// `keyword` is in lower case.
bool is_word(std::string_view typed, std::string_view keyword);
std::optional<size_t> find_word(std::string_view typed, std::span<const std::string_view> keywords);
bool is_name(std::string_view text);
[[noreturn]] void expected(std::string_view found, const std::string& wanted);

// Decimal, or hexadecimal after 0x.
std::optional<uint32_t> to_number(std::string_view text, uint32_t most);
// A number, or FIRST-LAST.
std::optional<Range<uint32_t>> to_range(std::string_view text, uint32_t most);
// The numbers up to `most` that equal `value` in the bits of `mask`.
Ranges<uint32_t> masked_numbers(uint32_t value, uint32_t mask, uint32_t most);

// Adds an address, a prefix or FIRST-LAST; false if it is none. A prefix with host bits set is a Fault if `exact`.
bool add_hosts(std::string_view text, Values& values, bool exact);
void tidy(Values& values);

class Words {
 public:
  // Any character of `comments` starts one.
  Words(std::string_view line, std::string_view comments) : rest_(line), comments_(comments) { next(); }

  // Empty at the end of the line.
  std::string_view peek() const { return word_; }
  bool done() const { return word_.empty(); }
  std::string_view next();
  bool take(std::string_view keyword);
  // Text between double quotes.
  std::string take_quoted();

  template <class T>
  T take_value(const std::optional<T>& value, const char* wanted) {
    if (!value) expected(word_, wanted);
    next();
    return *value;
  }

 private:
  std::string_view rest_;
  std::string_view word_;
  std::string_view comments_;
};

}  // namespace flowkeel::policy
