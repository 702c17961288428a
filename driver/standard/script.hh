/*
=c
Script([TYPE type,] INSTRUCTION, ...)
DriverManager(INSTRUCTION, ...)

=d
Runs instructions in order. In their text, $name is a variable and $(HANDLER OPERANDS) is what a read handler
returns. A `q' after set, init, export, print, printn, read, write, return or error also removes a layer of quotes.

  set VAR TEXT              init VAR TEXT (once, at the start)     export VAR [TEXT] (init, plus a read handler)
  print [>FILE | >>FILE] HANDLER-OR-TEXT    (printn adds no newline; text that starts with a letter needs quotes)
  read HANDLER              prints its name and value on standard error
  write HANDLER [VALUE]     leaves its status in $?
  wait TIME                 pause [STEPS]
  label NAME                goto NAME [CONDITION]                  loop
  end, exit                 return [VALUE]         error [MESSAGE]        stop (asks the driver to stop)

An instruction that fails is reported and the script goes on. One that jumps 1000 times without waiting is ended.

=item TYPE
ACTIVE, the default, starts with the router. PASSIVE runs when `run' is called, with its operands in $args, $1, $2
and so on. DRIVER, which DriverManager is, starts with the router, takes each request to stop the driver as a
step, and stops the driver when it ends.

=h run rw
=h step w
Ends a wait, or counts towards a pause.
=h goto w
=h get r
=h set w
=h add, sub, mul, div, idiv, mod, rem, min, max, neg, abs, eq, ne, lt, gt, le, ge r
=h not, and, or, nand, nor, if, in, sprintf, random, length, unquote, readable, writable, now r

=e
  DriverManager(wait 1s, write c.reset, wait 2s, print $(div $(c.count) 2), stop)
*/
#pragma once
#include <click/timer.hh>
#include <map>

#include "driver/language/variables.hh"

namespace flowkeel::driver {

class Script : public Element, private Variables {
 public:
  const char* class_name() const override { return "Script"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  void run_timer(Timer*) override;

 protected:
  enum class Type { active, passive, driver };
  Type _type = Type::active;

 private:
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

  int parse_instruction(String text, ErrorHandler* errh);
  bool has_label(const String& label) const;

  void run(ErrorHandler* errh);
  void execute(const Instruction& instruction);
  void report(const String& description);
  void print(const Instruction& instruction);
  void block(const Instruction& instruction);
  void jump(const String& label);
  void step();
  int call(String& data, ErrorHandler* errh);

  String text_of(const String& text, bool unquote);
  String qualify(const String& call) const;
  std::optional<String> lookup(const String& name) override;
  std::optional<String> evaluate(const String& expression) override;

  Vector<Instruction> _program;
  std::map<String, int> _labels;
  std::map<String, String> _variables;
  Timer _timer{this};

  int _next = 0;
  int _steps_awaited = 0;  // 1 during a wait
  int _jumps = 0;
  bool _running = false, _ended = false;
  String _result;
  ErrorHandler* _errh = nullptr;  // during a run
};

}  // namespace flowkeel::driver
