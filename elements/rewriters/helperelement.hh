// The base of the elements that have no tables, and work on those of rewriters.
#pragma once

#include "elements/rewriters/rewriterelement.hh"

namespace flowkeel {

class HelperElement : public FunctionElement {
 public:
  HelperElement() { _shares_tables = true; }

  const char* flow_code() const override { return COMPLETE_FLOW; }
  int configure_phase() const override { return kHelperPhase; }
  int initialize(ErrorHandler* errh) override {
    return _references.check(errh) < 0 ? -1 : FunctionElement::initialize(errh);
  }

 protected:
  // Null, with an error reported, if `name` is no rewriter's.
  RewriterElement* use_rewriter(const char* keyword, const String& name, ErrorHandler* errh) {
    RewriterElement* found = nullptr;
    Fault fault = _references.find(name, found);
    if (found == nullptr) errh->error("%s: %s", keyword, fault.c_str());
    return _rewriters.emplace_back(found);
  }

  // It may set the packet's output.
  virtual Drop help(Work& work) = 0;

 private:
  bool allocate(size_t, uint32_t) final { return true; }

  // No packet is stamped, so the whole batch waits for whatever this reads or writes.
  void process(size_t, int, std::span<Work> batch) final {
    for (RewriterElement* rewriter : _rewriters) rewriter->keep_time();
    for (Work& work : batch) {
      work.stamp = work.output = 0;
      work.drop = help(work);
    }
  }

  References _references{*this, _state};
  std::vector<RewriterElement*> _rewriters;
};

}  // namespace flowkeel
