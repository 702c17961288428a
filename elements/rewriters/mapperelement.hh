// The base of the elements that choose a pattern for a rewriter's input.
#pragma once

#include "elements/common/listelement.hh"
#include "elements/rewriters/patternreader.hh"

#include <click/error.hh>

namespace flowkeel {

class MapperElement : public PatternElement {
 public:
  static constexpr char kCastName[] = "FlowkeelMapper";
  static constexpr char kDescription[] = "mappers";

  void* cast(const char* name) override {
    return std::string_view(name) == kCastName ? this : PatternElement::cast(name);
  }
  int configure_phase() const override { return kMapperPhase; }

  Mapper& mapper() { return _mapper; }

 protected:
  int add_route(Words words, ErrorHandler* errh) {
    std::string number = std::to_string(_mapper.routes.size() + 1);
    Route route;
    Fault fault = _reader.read_route(words, number, route);
    if (!fault.empty()) return errh->error("pattern %s: %s", number.c_str(), fault.c_str());
    _mapper.routes.push_back(route);
    return 0;
  }

  Mapper _mapper;
};

}  // namespace flowkeel
