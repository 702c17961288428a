#pragma once

#include <stdexcept>

namespace flowkeel::privacy {

// Bad input, or a failure of the cryptographic library. The text never holds a key.
class Error : public std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace flowkeel::privacy
