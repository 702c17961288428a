#include "elements/rewriters/sourceiphashmapper.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

int SourceIPHashMapper::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (conf.size() < 2) return errh->error("needs 'NNODES SEED' and at least one pattern");
  uint32_t points = 0;
  uint32_t seed = 0;
  if (Args(this, errh)
          .push_back_words(conf[0])
          .read_mp("NNODES", BoundedIntArg(1, kLargestRing / (conf.size() - 1)), points)
          .read_mp("SEED", seed)
          .complete() < 0) {
    return -1;
  }
  open_state();
  std::vector<uint32_t> ids;
  for (int i = 1; i < conf.size(); i++) {
    std::vector<String> words = words_of(conf[i]);
    uint32_t id = 0;
    if ((words.size() != 4 && words.size() != 5 && words.size() != 7) || !IntArg().parse(words.back(), id))
      return errh->error("pattern %d: expected a pattern, two outputs and then a number as its ID", i);
    if (std::ranges::count(ids, id) > 0) return errh->error("pattern %d: ID %u is taken", i, id);
    ids.push_back(id);
    if (add_route(Words(words).first(words.size() - 1), errh) < 0) return -1;
  }
  _mapper.make_ring(ids, points, seed);
  return 0;
}

EXPORT_ELEMENT(SourceIPHashMapper)
EXPORT_ELEMENT(Prefixed<SourceIPHashMapper>)

}  // namespace flowkeel
