#include <flowkeel/dpi/detect/regex.hh>
#include <flowkeel/privacy/error.hh>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <new>
#include <string>

namespace flowkeel::dpi {
namespace {

constexpr uint32_t kMostSteps = 1'000'000;

struct Workspace {
  Workspace() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_set_match_limit(context.get(), kMostSteps);
    pcre2_set_heap_limit(context.get(), 16 << 10);
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  std::shared_ptr<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  std::shared_ptr<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, 4 << 20, nullptr),
                                         pcre2_jit_stack_free};
};

}  // namespace

Regex::Regex(std::string_view pattern, std::string_view flags) {
  constexpr std::pair<char, uint32_t> kFlags[] = {
      {'i', PCRE2_CASELESS}, {'s', PCRE2_DOTALL},         {'m', PCRE2_MULTILINE}, {'x', PCRE2_EXTENDED},
      {'A', PCRE2_ANCHORED}, {'E', PCRE2_DOLLAR_ENDONLY}, {'G', PCRE2_UNGREEDY}};
  uint32_t options = PCRE2_NEVER_UTF;
  for (auto [letter, option] : kFlags) options |= flags.find(letter) != std::string_view::npos ? option : 0;
  int fault = 0;
  size_t where = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), options, &fault,
                            &where, nullptr),
              pcre2_code_free);
  if (!code_) {
    PCRE2_UCHAR text[256];
    pcre2_get_error_message(fault, text, sizeof text);
    throw privacy::Error(std::string(reinterpret_cast<char*>(text)) + " at offset " + std::to_string(where));
  }
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // If it fails, the interpreter runs.
}

std::optional<Regex::Match> Regex::find(const Subject& subject, size_t from, uint64_t& abandoned) const {
  static thread_local Workspace workspace;
  const uint32_t options = (subject.begins ? 0 : PCRE2_NOTBOL) | (subject.ends ? 0 : PCRE2_NOTEOL);
  const int result =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(subject.text.data()), subject.text.size(), from,
                  options, workspace.data.get(), workspace.context.get());
  if (result < PCRE2_ERROR_NOMATCH) abandoned++;
  if (result < 0) return std::nullopt;
  const size_t* span = pcre2_get_ovector_pointer(workspace.data.get());
  return Match{span[0], span[1]};
}

}  // namespace flowkeel::dpi
