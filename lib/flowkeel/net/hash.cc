#include <flowkeel/net/hash.hh>

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace flowkeel {

uint64_t random_seed() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) != 0)
    throw std::system_error(errno, std::generic_category(), "getentropy");
  return seed;
}

}  // namespace flowkeel
