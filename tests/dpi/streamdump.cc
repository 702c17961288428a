// Prints each stream as it is read: a line has the connection's id, the sender, the offset, and bytes in hex.
#include "elements/tcp/flowelement.hh"

using namespace flowkeel;

class StreamDump : public FlowElement<> {
 public:
  const char* class_name() const override { return "StreamDump"; }

  int set_up(Args&, ErrorHandler*) override {
    on(tcp::kNewData, [](Stream& stream) {
      const tcp::Side side = stream.side();
      std::array<uint8_t, 1000> bytes;
      while (const size_t size = stream.read(side, bytes)) {
        std::printf("%lu %s %lu ", stream.connection().id, stream.endpoint(side).c_str(),
                    stream.end(side).cursor - size);
        for (size_t i = 0; i < size; i++) std::printf("%02x", bytes[i]);
        std::puts("");
      }
      std::fflush(stdout);
    });
    return 0;
  }
};

EXPORT_ELEMENT(StreamDump)
