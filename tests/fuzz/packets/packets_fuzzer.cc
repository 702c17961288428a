// Everything that parses a packet from the inside or the outside. The input's last byte chooses which.
#include "tests/fuzz/packets/script.hh"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace flowkeel::test;
  GTEST_FLAG_SET(break_on_failure, true);
  Script script(data, size);
  script.PickValueInArray({fuzz_function, fuzz_ftp, fuzz_gateway, fuzz_sealing})(script);
  return 0;
}
