// Splitting and unquoting configuration strings.
#pragma once
#include <click/string.hh>
#include <click/vector.hh>

/// Replaces comments by a space and trims both ends.
String cp_uncomment(const String& text);
/// Removes one layer of quotes and expands backslash escapes and \<hex>.
String cp_unquote(const String& text);
/// The inverse of cp_unquote.
String cp_quote(const String& text, bool allow_newlines = false);

/// Append the comma-separated arguments, or the space-separated words. Quotes are respected and kept.
void cp_argvec(const String& text, Vector<String>& arguments);
void cp_spacevec(const String& text, Vector<String>& words);
/// Removes the first word from `text` and returns it.
String cp_shift_spacevec(String& text);
String cp_unargvec(const Vector<String>& arguments);
String cp_unspacevec(const Vector<String>& words);

bool cp_is_space(const String& text);
bool cp_is_word(const String& text);
/// Splits `KEYWORD rest`. False if the text does not start with a word of letters, digits and underscores.
bool cp_keyword(const String& text, String* keyword, String* rest = nullptr);

// Only in this driver: if a comment, or else a quotation or \<hex>, starts at `at`, these return its end,
// otherwise `at`. One that is never closed runs to `end`.
const char* cp_skip_comment(const char* at, const char* end);
const char* cp_skip_quote(const char* at, const char* end);
