// One client's conversation in the ControlSocket protocol, version 1.3: bytes in, bytes out.
#pragma once
#include <click/router.hh>

#include <optional>

namespace flowkeel::driver {

class ControlSession {
 public:
  /// The longest command line, and the most data after one. A client that sends more is told so and dropped.
  static constexpr size_t longest_line = 1 << 20;
  static constexpr size_t most_data = 16 << 20;

  ControlSession(Router* router, bool read_only);
  /// After a hot-swap.
  void move_to(Router* router, bool read_only) {
    _router = router;
    _read_only = read_only;
  }

  void receive(std::string_view bytes);
  /// The client will send no more. A last line needs no terminator.
  void end_of_input() { _input_ended = true; }
  /// Takes in one line or block of data, and answers if that completes a command. False if it needs more input.
  bool step();

  std::string_view output() const { return std::string_view(_output).substr(_sent); }
  void sent(size_t count);
  /// Nothing will be added to the output.
  bool finished() const { return _finished; }

 private:
  /// A command that waits for its data: `length` bytes, or else lines up to `terminator`.
  struct Pending {
    bool write;
    String handler;
    std::optional<size_t> length;
    String terminator{}, data{};
  };
  struct Target {
    Element* element;
    const Handler* handler;
  };

  std::optional<String> take_line();
  void run_command(String line);
  void continue_until(const String& line);
  std::optional<Target> find(const String& name, bool write);
  void call(bool write, const String& name, const String& data);
  void reply(int code, const String& lines);
  void refuse(const String& reason);

  Router* _router;
  bool _read_only;
  std::string _input, _output;
  size_t _taken = 0, _scanned = 0, _sent = 0;
  std::optional<Pending> _pending;
  bool _after_cr = false, _input_ended = false, _finished = false;
};

}  // namespace flowkeel::driver
