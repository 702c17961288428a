// One step in the life of a label book, and what the provider is to load after it.
#pragma once

#include <flowkeel/privacy/rules/cipher_policy.hh>
#include <flowkeel/privacy/rules/rewrites.hh>

namespace flowkeel::privacy {

enum class Step : uint8_t { kUpdate, kRetire, kForget };

struct Publication {
  policy::Policy policy;
  NamedRewrites rewrites;
};

// Changes `book`. Only kUpdate may bring other rules than its current ones. Throws Error.
Publication publish(const policy::Policy& clear, Step step, const Rewrites& rewrites, const Keys& keys,
                    LabelBook& book);

}  // namespace flowkeel::privacy
