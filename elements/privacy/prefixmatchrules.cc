#include "elements/privacy/prefixmatchrules.hh"

#include <click/error.hh>

#include <flowkeel/policy/reader.hh>
#include <flowkeel/privacy/rules/provider.hh>

namespace flowkeel {

int PrefixMatchRules::configure(Vector<String>& conf, ErrorHandler* errh) {
  constexpr std::array<std::string_view, 3> kSteps = {"update", "retire", "forget"};
  String word = "update", interface;
  bool nftables = false;
  GatewayRecipe recipe;
  Args args(conf, this, errh);
  args.read("STEP", WordArg(), word).read("INTERFACE", StringArg(), interface).read_status(nftables);
  if (recipe.read_common(args, errh) < 0) return -1;
  size_t step = std::ranges::find(kSteps, view(word)) - kSteps.begin();
  if (step == kSteps.size()) return errh->error("STEP is update, retire or forget");
  if (recipe.rules.empty()) return errh->error("RULES is required");
  std::string fault = fault_in([&] {
    make(recipe, privacy::Step(step), nftables ? std::optional<std::string>(view(interface)) : std::nullopt);
  });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

void PrefixMatchRules::make(const GatewayRecipe& recipe, privacy::Step step,
                            const std::optional<std::string>& interface) {
  using privacy::LabelBook;
  const privacy::Keys keys = privacy::Keys::read(recipe.key);
  LabelBook book =
      recipe.labels.empty() ? LabelBook(keys) : LabelBook::parse(recipe.labels_text(), recipe.labels, keys);
  const policy::Policy clear = policy::read_policy(recipe.rules_text(), recipe.rules);
  privacy::check_policy(clear, recipe.settings.revealed, recipe.rules);
  auto [encrypted, named] = privacy::publish(clear, step, recipe.settings.rewrites, keys, book);
  _policy =
      interface ? to_nftables(encrypted, named, *interface, recipe.rules) : to_rule_file(encrypted, named);
  _labels = book.text();
  _names = to_json(named, book);
}

void PrefixMatchRules::add_handlers() {
  add_reader<PrefixMatchRules, &PrefixMatchRules::policy>("policy");
  add_reader<PrefixMatchRules, &PrefixMatchRules::labels>("labels");
  add_reader<PrefixMatchRules, &PrefixMatchRules::names>("names");
}

EXPORT_ELEMENT(PrefixMatchRules)

}  // namespace flowkeel
