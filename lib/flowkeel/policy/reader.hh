// Makes a Policy of rule files and single rules.
#pragma once

#include <flowkeel/policy/scanner.hh>

#include <map>

namespace flowkeel::policy {

// what() reads "SOURCE:LINE: cause".
class Error : public std::runtime_error {
  using runtime_error::runtime_error;
};

// Every function throws Error, and the reader is then of no more use. `source` names the text in errors.
class Reader {
 public:
  // A list of addresses, as a set that later rules can name.
  void read_set(const std::string& name, std::string_view text, const std::string& source);
  // Statements in Flowkeel's format that are in no file, and so have no line numbers.
  void read_statements(std::string_view text, const std::string& source);
  // Flowkeel's format, a block list or ClassBench, whichever it is.
  void read_file(std::string_view text, const std::string& source);
  Policy finish();

 private:
  struct Jump {
    size_t chain;
    size_t rule;
    std::string target;
    std::string place;
  };
  // The most that a packet can meet in a chain and those that it leads to.
  struct Extent {
    bool open = false;
    size_t depth = 0;
    uint64_t steps = 0;
  };

  template <class Read>
  void for_each_line(std::string_view text, std::string_view comments, Read read);
  void start(std::string_view& text, const std::string& source);
  std::string place() const;
  void count_items(size_t count);
  void add_rule(Rule rule);
  uint32_t open_set(std::string_view name);
  void read_hosts(std::string_view text, uint32_t set);
  void read_block_list(std::string_view text);
  const Extent& measure(size_t chain, size_t depth, std::vector<Extent>& extents) const;

  // statements.cc
  void statement(Words& words);
  void set_statement(Words& words);
  void chain_statement(Words& words, bool is_stage);
  void rule_statement(Words& words);
  void action(Words& words, Rule& rule);
  void clause(Words& words, Rule& rule);
  void end(Words& words, Rule& rule, Field hosts, Field ports);
  Match list(Words& words, Field field);
  void use_set(std::string_view name, Match& match);

  // classbench.cc
  void classbench_rule(Words& words);

  Policy policy_;
  std::map<std::string, uint32_t, std::less<>> sets_;
  std::vector<bool> used_sets_;
  std::map<std::pair<bool, std::string>, uint32_t> chains_;  // by whether it is a stage, and name
  std::vector<Jump> jumps_;                                  // in the order of the rules
  std::string source_;
  bool numbered_ = true;
  uint32_t line_ = 0;
  size_t rules_ = 0;
  size_t items_ = 0;
};

// One file's policy.
Policy read_policy(std::string_view text, const std::string& source);

}  // namespace flowkeel::policy
