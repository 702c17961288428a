#include "elements/bench/gcmstopwatch.hh"

#include <click/args.hh>
#include <click/error.hh>
#include <click/timestamp.hh>

#include <flowkeel/privacy/crypto/contexts.hh>

#include <vector>

namespace flowkeel {

int GcmStopwatch::configure(Vector<String>& conf, ErrorHandler* errh) {
  return Args(conf, this, errh).read_mp("LENGTH", BoundedIntArg(1U, 65535U), _length).complete();
}

void GcmStopwatch::run(uint64_t count) {
  using privacy::Gcm;
  privacy::AesKey key;
  privacy::fill_random(key.bytes);
  Gcm gcm(key);
  std::vector<std::vector<uint8_t>> texts(32, std::vector<uint8_t>(_length));
  std::vector<std::array<uint8_t, Gcm::kTagSize>> tags(texts.size());
  uint64_t opened = 0;
  int64_t sealing = 0;
  int64_t opening = 0;
  for (uint64_t done = 0; done < count; done += texts.size()) {
    const size_t size = std::min<uint64_t>(texts.size(), count - done);
    int64_t began = Timestamp::now_steady().nsecval();
    for (size_t i = 0; i < size; i++) gcm.seal(privacy::nonce_of(done + i), texts[i], tags[i].data());
    int64_t sealed = Timestamp::now_steady().nsecval();
    for (size_t i = 0; i < size; i++)
      opened += gcm.open(privacy::nonce_of(done + i), texts[i], tags[i].data()) ? 1 : 0;
    opening += Timestamp::now_steady().nsecval() - sealed;
    sealing += sealed - began;
  }
  using std::to_string;
  _result = to_string(count) + " " + to_string(sealing) + "\n" + to_string(opened) + " " +
            to_string(opening) + "\n";
}

int GcmStopwatch::write_run(const String& text, Element* element, void*, ErrorHandler* errh) {
  uint64_t count = 0;
  if (Args(element, errh).push_back_words(text).read_mp("COUNT", count).complete() < 0) return -1;
  static_cast<GcmStopwatch*>(element)->run(count);
  return 0;
}

std::string GcmStopwatch::engine() const {
  return privacy::Gcm::fastest() == privacy::Gcm::Engine::kIpsecMb ? "libipsec-mb" : "OpenSSL";
}

void GcmStopwatch::add_handlers() {
  add_write_handler("run", write_run, 0);
  add_reader<GcmStopwatch, &GcmStopwatch::result>("result");
  add_reader<GcmStopwatch, &GcmStopwatch::engine>("engine");
}

EXPORT_ELEMENT(GcmStopwatch)

}  // namespace flowkeel
