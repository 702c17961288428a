// Click and FastClick have rewriters of their own, so there ours go by other names.
#pragma once

#include <string>

namespace flowkeel {

// The class `Name` as FlowkeelName. The bundled driver knows both.
template <class Class>
class Prefixed final : public Class {
 public:
  const char* class_name() const override {
    static const std::string name = std::string("Flowkeel") + Class::class_name();
    return name.c_str();
  }
};

}  // namespace flowkeel
