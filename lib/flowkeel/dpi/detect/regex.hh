// A PCRE2 pattern over bytes. Threads may share one.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace flowkeel::dpi {

class Regex {
 public:
  struct Match {
    size_t first;
    size_t end;
  };

  struct Subject {
    std::string_view text;
    bool begins;  // whether `^` may match at its start
    bool ends;    // and `$` at its end
  };

  Regex() = default;
  // `flags` are Snort's letters i, s, m, x, A, E and G. Throws Error.
  Regex(std::string_view pattern, std::string_view flags);

  // A search that takes too many steps finds nothing, and adds one to `abandoned`.
  std::optional<Match> find(const Subject& subject, size_t from, uint64_t& abandoned) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace flowkeel::dpi
