#include <flowkeel/privacy/rules/publication.hh>

namespace flowkeel::privacy {

Publication publish(const policy::Policy& clear, Step step, const Rewrites& rewrites, const Keys& keys,
                    LabelBook& book) {
  if (step == Step::kUpdate) {
    book.advance(clear);
  } else if (to_text(clear) != book.current()) {
    throw Error("these are not the label file's current rules; stage them first, and reload the gateways");
  } else if (step == Step::kRetire) {
    book.retire();
  } else {
    book.forget(clear);
  }
  std::vector<LabelMap> maps;
  if (!rewrites.services.empty()) {
    maps.push_back(book.label(clear));
    if (book.previous()) maps.push_back(book.label(book.previous_policy()));
  }
  return {encrypt_policy(clear, book), name_rewrites(rewrites, keys, maps)};
}

}  // namespace flowkeel::privacy
