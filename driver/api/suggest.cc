#include "driver/api/suggest.hh"

namespace flowkeel::driver {
namespace {

constexpr int longest_compared = 64;

int edit_distance(const String& a, const String& b) {
  int row[longest_compared + 1];
  for (int j = 0; j <= b.length(); ++j) row[j] = j;
  for (int i = 1; i <= a.length(); ++i) {
    int diagonal = row[0];
    row[0] = i;
    for (int j = 1; j <= b.length(); ++j) {
      const int replaced = diagonal + (a[i - 1] != b[j - 1]);
      diagonal = row[j];
      row[j] = std::min(replaced, std::min(row[j], row[j - 1]) + 1);
    }
  }
  return row[b.length()];
}

int longest_common_run(const String& a, const String& b) {
  int longest = 0;
  for (int shift = -b.length(); shift < a.length(); ++shift) {
    for (int i = std::max(shift, 0), run = 0; i < a.length() && i - shift < b.length(); ++i) {
      run = a[i] == b[i - shift] ? run + 1 : 0;
      longest = std::max(longest, run);
    }
  }
  return longest;
}

String hint_for(const String* name) { return name ? "; did you mean '" + *name + "'?" : String(); }

}  // namespace

String suggest(const String& wrong, const Vector<String>& names) {
  if (wrong.length() > longest_compared) return {};
  const String* nearest = nullptr;
  int limit = (wrong.length() + 1) / 3;
  for (const String& name : names) {
    if (name.length() > longest_compared) continue;
    if (const int distance = edit_distance(wrong.lower(), name.lower()); distance <= limit) {
      nearest = &name;
      limit = distance - 1;
    }
  }
  return hint_for(nearest);
}

String suggest_class(const String& wrong, const Vector<String>& names) {
  if (String hint = suggest(wrong, names); hint || wrong.length() > longest_compared) return hint;
  const String* nearest = nullptr;
  int best = 0;
  for (const String& name : names) {
    const int shared = name.length() > longest_compared ? 0 : longest_common_run(wrong, name);
    // A name that is there in full counts double. Of two that share as much, the shorter is nearer.
    const int weight = shared == name.length() ? 2 * longest_compared : longest_compared;
    if (const int score = shared * weight - name.length(); shared >= 4 && score > best) {
      nearest = &name;
      best = score;
    }
  }
  return hint_for(nearest);
}

}  // namespace flowkeel::driver
