// The base of Flowkeel's push elements. It hides whether the host has batches.
#pragma once

#include <click/config.h>

#include <click/element.hh>
#if HAVE_BATCH
#include <click/batchelement.hh>
#endif

#include <flowkeel/net/bytes.hh>

#include <mutex>
#include <string>

namespace flowkeel {

struct PacketList {
  Packet* first = nullptr;
  Packet* last = nullptr;
  unsigned count = 0;

  void append(Packet* packet) {
    (last != nullptr ? last->next() : first) = packet;
    last = packet;
    count++;
  }
};

#if HAVE_BATCH
using HostElement = BatchElement;
#else
using HostElement = Element;
#endif

class ListElement : public HostElement {
 public:
  ListElement();

  const char* processing() const override { return PUSH; }
  void push(int port, Packet* packet) final;
#if HAVE_BATCH
  void push_batch(int port, PacketBatch* batch) final;
#endif

 protected:
  // Holds `_mutex`, if the element has one.
  class Turn {
   public:
    explicit Turn(const ListElement& element) {
      if (element._mutex != nullptr) [[unlikely]]
        _lock = std::unique_lock(*element._mutex);
    }

   private:
    std::unique_lock<std::recursive_mutex> _lock;
  };

  bool threaded() const;

  // `first` starts a null-terminated list.
  virtual void receive(int port, Packet* first) = 0;
  void send(int port, const PacketList& list);
  void send_copy(int port, Bytes bytes);

  // Adds a read handler that calls `Read`, a const member function that returns a std::string.
  template <class Self, auto Read>
  void add_reader(const char* name) {
    add_read_handler(
        name,
        [](Element* element, void*) {
          auto* self = static_cast<Self*>(element);
          Turn turn(*self);
          std::string text = (self->*Read)();
          return String(text.data(), text.size());
        },
        0);
  }

  std::recursive_mutex* _mutex = nullptr;
};

inline std::string_view view(const String& text) { return {text.data(), static_cast<size_t>(text.length())}; }

}  // namespace flowkeel
