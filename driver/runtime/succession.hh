// The running router, and the one that a hot-swap has made ready to replace it.
//
// A write to `hotconfig` initializes the new graph beside the old one, so that its errors reach the writer. The swap
// itself waits until every thread has left its loop, since the writer is one of the elements that it deletes.
#pragma once
#include <memory>

#include "driver/runtime/options.hh"
#include "driver/runtime/router_thread.hh"

namespace flowkeel::driver {

class Succession {
 public:
  Succession(Master& master, const Options& options, Graph first);

  Router& current() const { return *_current; }
  /// Puts the router that is ready in place. No thread may be in its loop.
  void swap();

 private:
  std::unique_ptr<Router> make_router(Graph graph);
  void add_handlers(Element* root);
  /// An initialized router for the graph in `text`, or null.
  std::unique_ptr<Router> prepare(const String& text, ErrorHandler* errh);
  int begin_swap(const String& text, ErrorHandler* errh);

  Master& _master;
  const Options& _options;
  std::unique_ptr<Router> _current, _next;
  Vector<RouterThread::Work> _next_work;  // by thread
  bool _preparing = false;
  String _warnings;
};

}  // namespace flowkeel::driver
