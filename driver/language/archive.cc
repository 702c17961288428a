#include "driver/language/archive.hh"

#include <ar.h>

#include <click/args.hh>

#include "driver/language/lexer.hh"

namespace flowkeel::driver {
namespace {

constexpr size_t longest_member_name = 1024;

/// A decimal number, padded with spaces, that is at most `most`.
std::optional<size_t> archive_number(std::string_view field, size_t most) {
  size_t number = 0;
  return BoundedIntArg(0, most, 10).parse(String(field).trim_space(), number) ? std::optional(number)
                                                                              : std::nullopt;
}

}  // namespace

bool is_archive(const Source& source) { return source.text.starts_with(ARMAG); }

std::map<String, String> unpack_archive(const Source& source) {
  const Location where{std::make_shared<String>(source.file_name), 1};
  refuse_if_too_large(source, where);
  const auto need = [&](std::optional<size_t> number) {
    if (!number) throw GraphError{where, "this archive is damaged"};
    return *number;
  };

  std::map<String, String> members;
  std::string_view long_names;
  for (std::string_view rest = source.text.view().substr(SARMAG); !rest.empty();) {
    const std::string_view header = rest.substr(0, sizeof(ar_hdr));
    if (header.size() < sizeof(ar_hdr) || !header.ends_with(ARFMAG)) need(std::nullopt);
    rest.remove_prefix(header.size());
    const size_t size =
        need(archive_number(header.substr(offsetof(ar_hdr, ar_size), sizeof(ar_hdr::ar_size)), rest.size()));
    std::string_view name = header.substr(0, sizeof(ar_hdr::ar_name)), data = rest.substr(0, size);
    rest.remove_prefix(std::min(size + size % 2, rest.size()));

    if (name.starts_with("// ")) {
      long_names = data;
    } else if (name.starts_with("#1/")) {  // BSD puts a long name before the data
      name = data.substr(0, need(archive_number(name.substr(3), data.size())));
      data.remove_prefix(name.size());
    } else if (const auto offset = archive_number(name.substr(1), long_names.size());
               offset && name[0] == '/') {
      name = long_names.substr(*offset, longest_member_name);
    }
    members[String(name.substr(0, name.find_first_of({"/\n\0", 3}))).trim_space()] = String(data);
  }
  if (!members.contains("config")) throw GraphError{where, "this archive has no member named 'config'"};
  return members;
}

}  // namespace flowkeel::driver
