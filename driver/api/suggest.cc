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
  return nearest ? "; did you mean '" + *nearest + "'?" : String();
}

}  // namespace flowkeel::driver
