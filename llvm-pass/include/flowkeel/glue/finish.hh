// flowkeel-c++ reads this after the user's sources. The plugin puts the package's own code in place of the
// pragma.

// The parser reads ahead, and must be past the user's last declaration.
static_assert(true);
static_assert(true);
#pragma flowkeel finish
