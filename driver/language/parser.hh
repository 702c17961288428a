// The parser's state. statements.cc parses definitions and connections.cc parses elements and their wiring.
#pragma once
#include <map>
#include <set>

#include "driver/language/syntax.hh"

namespace flowkeel::driver {

class Parser {
 public:
  Parser(Program& program, Catalog& catalog, ErrorHandler* errh)
      : _program(program), _catalog(catalog), _errh(errh) {}
  void parse_program(const Source& source, const Vector<Definition>& overrides);

 private:
  /// The names of a scope that is being parsed.
  struct Frame {
    Scope* scope;
    Frame* outer;
    std::map<String, int> elements{};
    std::map<String, const ElementClass*> classes{};
    std::set<String> defined{};

    int input = -1, output = -1;           // of the innermost group or compound
    int numbered = 0;                      // as Click counts for anonymous elements' names: a group is three
    std::map<String, int> last_numbers{};  // by class
  };

  /// One item of a comma-separated list in a connection.
  struct Endpoint {
    Location where;
    String name{};
    const ElementClass* type = nullptr;
    String configuration{};
    Vector<int> ports[2]{};     // inputs, then outputs
    bool open_ended[2] = {};    // the list ends with a comma, or is empty
    int element[2] = {-1, -1};  // these differ for a group
    int group_ports[2] = {-1, -1};
  };

  /// The ports on one side of an arrow.
  struct PortList;

  void parse_file(const Source& source);
  void parse_statements();
  void parse_elementclass();
  void parse_define();
  void parse_require();
  void require_library(const String& name, const Location& where);
  const ElementClass* parse_class();
  const ElementClass* parse_compound(const String& name);
  const Scope* parse_overload();
  void parse_parameters(Scope& scope);
  const ElementClass* find_class(const String& name);
  const ElementClass* need_class(const String& name, const Location& where);
  void report_unknown(const String& name, bool certainly_class, const Location& where);

  void descend();

  void parse_connection();
  Vector<Endpoint> parse_endpoints(bool first);
  Endpoint parse_endpoint(bool first);
  void parse_ports(Endpoint& endpoint, int side);
  void parse_group(Endpoint& endpoint);
  void resolve(Endpoint& endpoint);
  int declare(const Endpoint& endpoint);
  int add_element(Declaration declaration);
  int add_tunnel(const char* name);
  int count_tunnel_ports(int tunnel, bool is_input, int first_connection, const Location& where);
  static PortList list_ports(const Vector<Endpoint>& endpoints, int side);
  void connect(const Vector<Endpoint>& from, const Vector<Endpoint>& to, const Token& arrow);

  Program& _program;
  Catalog& _catalog;
  ErrorHandler* _errh;
  Lexer* _lexer = nullptr;
  Frame* _frame = nullptr;
  std::map<String, const ElementClass*> _primitives;
  std::map<String, String> _globals, _archive;
  std::set<String> _libraries, _packages;
  std::set<std::pair<String, String>> _requirements;  // a file, and a library that it names
  int64_t _bytes_left = limits::expanded_bytes;
  bool _advised = false;
  int _depth = 0, _nelements = 0, _nports = 0, _nconnections = 0, _unknown_names = 0;
};

}  // namespace flowkeel::driver
