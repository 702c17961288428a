// Undoes a body's gzip or deflate coding as it comes, keeping nothing back.
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

struct z_stream_s;

namespace flowkeel::dpi {

class Inflater {
 public:
  static constexpr size_t kMemory = 48 << 10;

  static bool knows(std::string_view coding);

  Inflater();
  ~Inflater();

  // Nothing if it grows more than 64-fold for long. What cannot be inflated is returned as it is.
  std::optional<std::string> take(Bytes bytes);

 private:
  static constexpr size_t kMostCredit = 256 << 10, kMostRatio = 64;

  void begin();

  std::unique_ptr<z_stream_s> stream_;
  std::string start_;  // until there are two bytes, which tell the format
  size_t credit_ = kMostCredit;
  bool failed_ = false;
};

}  // namespace flowkeel::dpi
