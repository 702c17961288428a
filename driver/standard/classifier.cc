/*
=c
Classifier(PATTERN, ...)

=d
Sends each packet to the output of the first pattern that it matches, and frees it if there is none.

A pattern is `-', which matches everything, or clauses that must all hold. A clause is OFFSET/VALUE or
OFFSET/VALUE%MASK: a decimal offset, and whole bytes in hexadecimal, where `?' matches any digit. It does not hold
for a packet too short to have those bytes. A leading `!' inverts it.

=e
  Classifier(12/0806 20/0001, 12/0800, -)  // ARP requests, IPv4, the rest
*/
#include <click/args.hh>
#include <click/element.hh>

#include "driver/api/characters.hh"

namespace flowkeel::driver {
namespace {

class Clause {
 public:
  /// Returns what is wrong with the text, or null.
  const char* parse(const String& text) {
    _inverted = text.starts_with("!");
    const int slash = text.find_left('/'), percent = text.find_left('%');
    uint16_t offset = 0;
    if (slash < 0 || !IntArg(10).parse(text.substring(_inverted, slash - _inverted), offset))
      return "expected OFFSET/VALUE or OFFSET/VALUE%MASK";
    const String value = text.substring(slash + 1, (percent < 0 ? text.length() : percent) - slash - 1);
    const String mask = percent < 0 ? String() : text.substring(percent + 1);
    if (!value || value.length() % 2) return "the value needs an even number of hexadecimal digits";
    if (percent >= 0 && mask.length() != value.length()) return "the mask must be as long as the value";

    for (int i = 0; i < value.length(); ++i) {
      const int digit = value[i] == '?' ? 0 : hex_value(value[i]), bits = mask ? hex_value(mask[i]) : 0xF;
      if (digit < 0 || bits < 0) return "expected hexadecimal digits";
      if (value[i] != '?' && bits)
        require(offset + i / 2, i % 2 ? digit : digit << 4, i % 2 ? bits : bits << 4);
    }
    return nullptr;
  }

  /// `bytes` has at least four, whatever the length.
  bool holds(const unsigned char* bytes, uint32_t length) const {
    if (length < _end) return _inverted;
    for (const Word& word : _words) {
      uint32_t found;
      memcpy(&found, bytes + word.offset, sizeof found);
      if ((found & word.mask) != word.value) return _inverted;
    }
    return !_inverted;
  }

  /// Packs the required bytes into words, from the back, so that no word reaches past the last of them.
  void compile() {
    for (; !_bytes.empty(); _bytes.pop_back()) {
      const Word& byte = _bytes.back();
      if (_words.empty() || byte.offset < _words.back().offset)
        _words.push_back({std::max(byte.offset, 3U) - 3, 0, 0});
      const uint32_t shift = 8 * (3 - (byte.offset - _words.back().offset));
      _words.back().mask |= htonl(byte.mask << shift);
      _words.back().value |= htonl(byte.value << shift);
    }
  }

 private:
  struct Word {
    uint32_t offset, mask, value;
  };

  void require(uint32_t offset, uint32_t value, uint32_t mask) {
    _bytes.push_back({offset, mask, value & mask});
    _end = offset + 1;
  }

  Vector<Word> _bytes, _words;
  uint32_t _end = 0;
  bool _inverted = false;
};

class Classifier final : public Element {
 public:
  const char* class_name() const override { return "Classifier"; }
  const char* port_count() const override { return "1/-"; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (conf.size() != noutputs())
      return errh->error("there are %d patterns, but %d outputs are connected", conf.size(), noutputs());
    for (int port = 0; port < conf.size(); ++port) {
      if (port > 0 && _patterns.back().empty()) errh->warning("no packet can reach output %d", port);
      Vector<Clause>& pattern = _patterns.emplace_back();
      for (String rest = conf[port] == "-" ? "" : conf[port]; String word = cp_shift_spacevec(rest);) {
        if (word == "!") word += cp_shift_spacevec(rest);
        if (const char* fault = pattern.emplace_back().parse(word))
          return errh->error("pattern %d, '%.80s': %s", port, word.c_str(), fault);
        pattern.back().compile();
      }
    }
    return 0;
  }

  void push_batch(int, PacketBatch* batch) override {
    // Outputs share these by their low bits; one that finds another's packets there sends them on first.
    constexpr unsigned nbins = 8;
    Bin bins[nbins];
    FOR_EACH_PACKET_SAFE (batch, packet) {
      const int port = classify(packet);
      Bin& bin = bins[port % nbins];
      if (bin.port != port) empty(bin);
      bin.port = port;
      bin.packets.append(packet);
    }
    for (Bin& bin : bins) empty(bin);
  }

 private:
  struct Bin {
    int port = -1;
    BatchBuilder packets;
  };

  void empty(Bin& bin) {
    if (PacketBatch* batch = bin.packets.finish()) checked_output_push_batch(bin.port, batch);
  }

  int classify(const Packet* packet) const {
    unsigned char padded[4] = {};
    const unsigned char* bytes = packet->data();
    if (unlikely(packet->length() < sizeof padded))
      bytes = static_cast<unsigned char*>(memcpy(padded, bytes, packet->length()));
    const auto matches = [&](const Vector<Clause>& pattern) {
      for (const Clause& clause : pattern)
        if (!clause.holds(bytes, packet->length())) return false;
      return true;
    };
    int port = 0;
    while (port < _patterns.size() && !matches(_patterns[port])) ++port;
    return port;
  }

  Vector<Vector<Clause>> _patterns;
};

EXPORT_ELEMENT(Classifier)

}  // namespace
}  // namespace flowkeel::driver
