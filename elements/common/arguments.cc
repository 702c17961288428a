#include "elements/common/arguments.hh"

#include <cerrno>
#include <cstdio>

namespace flowkeel {

bool TimeoutArg::parse(const String& text, Millis& result, const ArgContext& args) {
  if (!SecondsArg(3).parse(text, result, args)) return false;
  if (result > 0 && result <= kLongestTimeout) return true;
  args.error("a timeout must be from 1 ms to 14 days");
  return false;
}

std::string read_file(const String& path, size_t most, std::string& contents) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return strerror(errno);
  contents.resize(most + 1);
  contents.resize(std::fread(contents.data(), 1, contents.size(), file));
  std::string fault = std::ferror(file) != 0 ? strerror(errno) : "";
  std::fclose(file);
  return contents.size() > most ? "it is longer than " + std::to_string(most) + " bytes" : fault;
}

}  // namespace flowkeel
