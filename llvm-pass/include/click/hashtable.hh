// On every host, an element gets the bundled driver's HashTable: it reports its own changes, and the order of
// its entries does not depend on its history.
#pragma once

#include "../../../driver/include/click/hashtable.hh"
