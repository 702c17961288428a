#include <flowkeel/dpi/traffic/client_hello.hh>

namespace flowkeel::dpi {
namespace {

constexpr uint8_t kHandshakeRecord = 22, kClientHello = 1;

Bytes take_counted(Reader& in, size_t width) {
  size_t size = 0;
  for (uint8_t byte : in.take(width)) size = size << 8 | byte;
  return in.take(size);
}

std::string name_in_hello(Reader hello) {
  hello.take(2 + 32);
  for (size_t width : {1, 2, 1})
    take_counted(hello, width);  // The session, the ciphers and the compressions.
  for (Reader extensions(take_counted(hello, 2)); !extensions.empty();) {
    const auto type = extensions.get<uint16_t>();
    Reader body(take_counted(extensions, 2));
    if (type != 0) continue;
    Reader names(take_counted(body, 2));
    names.take(1);
    return std::string(text_of(take_counted(names, 2)));
  }
  return {};
}

}  // namespace

std::optional<std::string> server_name_in(Bytes start) {
  // The message may be cut into any number of records.
  std::string message;
  for (Reader records(start); !records.empty();) {
    if (records.get<uint8_t>() != kHandshakeRecord) return "";
    records.take(2);
    message += text_of(take_counted(records, 2));
    if (message.empty()) continue;
    Reader in(bytes_of(message));
    if (in.get<uint8_t>() != kClientHello) return "";
    if (const Bytes hello = take_counted(in, 3); in.ok()) return name_in_hello(Reader(hello));
  }
  return std::nullopt;
}

}  // namespace flowkeel::dpi
