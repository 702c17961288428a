#include "elements/common/arguments.hh"

#include <fcntl.h>
#include <poll.h>
#include <cerrno>
#include <cstdio>

namespace flowkeel {

bool TimeoutArg::parse(const String& text, Millis& result, const ArgContext& args) {
  if (!SecondsArg(3).parse(text, result, args)) return false;
  if (result > 0 && result <= kLongestTimeout) return true;
  args.error("a timeout must be from 1 ms to 14 days");
  return false;
}

bool SizeArg::parse(const String& text, uint64_t& result, const ArgContext& args) {
  std::string_view digits = {text.data(), static_cast<size_t>(text.length())};
  unsigned shift = 0;
  for (auto [unit, bits] : {std::pair{"KiB", 10}, {"MiB", 20}, {"GiB", 30}}) {
    if (shift != 0 || !digits.ends_with(unit)) continue;
    digits.remove_suffix(digits.ends_with(std::string(" ") + unit) ? 4 : 3);
    shift = bits;
  }
  std::optional<uint64_t> number = parse_number(digits, uint64_t{1} << (40 - shift));
  if (!number) args.error("expected a number of bytes, KiB, MiB or GiB, of at most 1024 GiB");
  result = number ? *number << shift : result;
  return number.has_value();
}

std::string read_file(const String& path, size_t most, std::string& contents) {
  // This may be a running router's thread, which must not wait for a pipe's writer.
  const int fd = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  std::FILE* file = fd < 0 ? nullptr : fdopen(fd, "rb");
  if (file == nullptr) return strerror(errno);
  if (pollfd input{fd, POLLIN, 0}; poll(&input, 1, 1000) <= 0) {
    std::fclose(file);
    return "nothing was written to it within a second";
  }
  fcntl(fd, F_SETFL, 0);
  contents.clear();
  std::array<char, 1 << 16> block;
  while (contents.size() <= most && std::feof(file) == 0 && std::ferror(file) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file));
  }
  std::string fault = std::ferror(file) != 0 ? strerror(errno) : "";
  std::fclose(file);
  return contents.size() > most ? "it is longer than " + std::to_string(most) + " bytes" : fault;
}

}  // namespace flowkeel
