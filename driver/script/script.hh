/*
=c
Script([TYPE type,] INSTRUCTION, ...)
DriverManager(INSTRUCTION, ...)

=s control
runs a small program that calls handlers

=d
Runs instructions in order. In their text, $name is a variable and $(HANDLER OPERANDS) is what a read handler
returns; the script's own handlers need no element name. A `q' after set, init, export, print, printn, read, write,
return or error also removes a layer of quotes.

  set VAR TEXT
  init VAR TEXT                 sets VAR once, when the graph is initialized
  export VAR [TEXT]             the same, and adds a read handler named VAR
  print [>FILE | >>FILE] WHAT   WHAT is a handler if it starts with a letter, and otherwise text
  printn ...                    the same with no newline
  save HANDLER FILE             print >FILE HANDLER; `append' uses >>FILE
  read HANDLER                  prints its name and value on standard error
  write HANDLER [VALUE]         leaves its status in $?
  wait TIME                     or until a step
  pause [STEPS]
  label NAME
  goto NAME [CONDITION]         NAME may also be loop, end, exit, stop or error
  loop                          goes to the first instruction
  end, exit, return [VALUE], error [MESSAGE]
  stop                          ends, and asks the driver to stop

An instruction that fails is reported and the script goes on. One that jumps 1000 times without waiting is ended.
TYPE says when the script runs:

  ACTIVE          When the router starts. The default.
  PASSIVE         When `run' is called. Its operands are $args, or $1, $2 and so on up to $#.
  PACKET          For each packet, whose port is $input. `return N' emits it on output N, `end' on output 0, and
                  `exit' frees it. The default for a Script with ports.
  PROXY           For any handler that the script does not have, whose name is $0. $write is true for a write.
  SIGNAL NAME...  On each of those signals, such as HUP or USR1, until it ends by `exit'.
  DRIVER          When the router starts. Each request to stop the driver is a step, and the driver stops when the
                  script ends. The default for DriverManager.

Keywords:

  TYPE                    See above.

=h run rw
Runs the script, and gives what it returns.
=h step w
Ends a wait, or counts towards a pause.
=h goto w
=h get r
A variable's value.
=h set w
=h shift r
Removes the first word of a variable, by default $args, and gives it.
=h add, sub, mul, div, idiv, mod, rem, min, max, neg, abs r
=h eq, ne, lt, gt, le, ge r
Compare numbers, or else text.
=h not, and, or, nand, nor, if, in r
=h sprintf, random, length, unquote, first, now r
=h htons, htonl, ntohs, ntohl r
=h readable, writable r
Whether all the named handlers are.
=h cat, catq r
A file's contents, plain or quoted, up to 16 MiB. Not through ControlSocket.
=h kill r
Sends a signal to processes; $$ is the driver's. Not through ControlSocket.

=e
  InfiniteSource -> c :: Counter -> Discard;
  DriverManager(wait 1s, write c.reset, wait 2s, print $(div $(c.count) 2), stop)
*/
#pragma once
#include <click/timer.hh>
#include <map>

#include "driver/language/variables.hh"
#include "driver/script/signal_watch.hh"

namespace flowkeel::driver {

class Script : public Element, private Variables {
 public:
  Script() : Variables(_expansion_budget) {}
  const char* class_name() const override { return "Script"; }
  const char* port_count() const override { return "-/-"; }
  const char* processing() const override { return "ah/ah"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage) override { _signal_watch.stop(); }
  void run_timer(Timer*) override;
  void selected(int fd, int mask) override;
  void push(int port, Packet* packet) override;
  Packet* pull(int port) override;

 protected:
  enum class Type { active, passive, packet, proxy, signal, driver };
  Type _type = Type::active;

 private:
  static constexpr int most_jumps = 1000;
  static Script& as_script(Element* element) { return *static_cast<Script*>(element); }

  enum class Operation {
    set,
    init,
    export_,
    print,
    printn,
    read,
    write,
    wait,
    pause,
    label,
    jump,
    end,
    exit,
    return_,
    error,
    stop
  };
  struct Instruction {
    Operation operation;
    bool unquote;
    String name;  // of the variable or label
    String text;
  };

  int parse_type(String text, ErrorHandler* errh);
  int parse_instruction(String text, ErrorHandler* errh);
  bool has_label(const String& label) const;

  void run(ErrorHandler* errh);
  void execute(const Instruction& instruction);
  void report(const String& description);
  void print(const Instruction& instruction);
  void block(const Instruction& instruction);
  void jump(const String& label);
  void step();
  void start(ErrorHandler* errh);
  int call(const String& handler, bool write, String& data, ErrorHandler* errh);
  static int call_handler(int operation, String& data, Element* script, const Handler* handler,
                          ErrorHandler* errh);
  void add_variable_handlers();
  /// The output for a packet, or -1.
  int route(int input);

  String text_of(const String& text, bool unquote, bool keep_values = false);
  std::optional<String> lookup(const String& name, int depth = 0) override;
  std::optional<String> evaluate(const String& expression) override;

  Vector<Instruction> _program;
  std::map<String, int> _labels;
  std::map<String, String> _variables;
  Timer _timer{this};
  Vector<int> _signals;
  SignalWatch _signal_watch;
  int64_t _expansion_budget = 0;

  int _next = 0;
  int _steps_awaited = 0;  // 1 during a wait
  int _jumps = 0;
  bool _running = false, _ended = false, _exited = false;
  String _result;
  ErrorHandler* _errh = nullptr;  // during a run
};

}  // namespace flowkeel::driver
