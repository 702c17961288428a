// A named way to read or write an element's state from outside.
#pragma once
#include <click/string.hh>

class Element;
class ErrorHandler;
class Handler;

using ReadHandlerCallback = String (*)(Element* element, void* user_data);
using WriteHandlerCallback = int (*)(const String& data, Element* element, void* user_data,
                                     ErrorHandler* errh);
/// `operation` is Handler::f_read or f_write. A read replaces `data`, its parameter, by the result.
using HandlerCallback = int (*)(int operation, String& data, Element* element, const Handler* handler,
                                ErrorHandler* errh);

class Handler {
 public:
  enum Flags {
    f_read = 0x1,
    f_write = 0x2,
    f_read_param = 0x4,
    f_nonexclusive = 0x8,  // safe to call while other threads run
    f_raw = 0x10,
    f_read_private = 0x20,  // hidden from ControlSocket
    f_write_private = 0x40,
    f_calm = 0x80,
    f_expensive = 0x100,
    f_button = 0x200,
    f_checkbox = 0x400,
    // Click's older spellings.
    h_read = f_read,
    h_write = f_write,
    h_read_param = f_read_param,
    h_raw = f_raw,
    h_calm = f_calm,
    h_button = f_button,
    h_checkbox = f_checkbox,
    OP_READ = f_read,
    OP_WRITE = f_write,
    READ_PARAM = f_read_param,
    RAW = f_raw,
    CALM = f_calm,
    BUTTON = f_button,
    CHECKBOX = f_checkbox,
  };

  const String& name() const { return _name; }
  uint32_t flags() const { return _flags; }
  bool readable() const { return _flags & f_read; }
  bool writable() const { return _flags & f_write; }
  bool read_param() const { return _flags & f_read_param; }
  bool read_visible() const { return readable() && !(_flags & f_read_private); }
  bool write_visible() const { return writable() && !(_flags & f_write_private); }
  bool raw() const { return _flags & f_raw; }
  void* read_user_data() const { return _read_data; }
  void* write_user_data() const { return _write_data; }

  /// Every other router thread waits during the call, unless the handler is f_nonexclusive.
  String call_read(Element* element, const String& parameter, ErrorHandler* errh) const;
  String call_read(Element* element, ErrorHandler* errh = nullptr) const {
    return call_read(element, String(), errh);
  }
  int call_write(const String& data, Element* element, ErrorHandler* errh) const;

 private:
  friend class Element;

  String _name;
  uint32_t _flags = 0;
  ReadHandlerCallback _read = nullptr;
  WriteHandlerCallback _write = nullptr;
  HandlerCallback _either = nullptr;
  void* _read_data = nullptr;
  void* _write_data = nullptr;
};
