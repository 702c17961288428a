// The first include of every element: says which host it is compiled for.
#pragma once

#define FLOWKEEL_DRIVER 1
#ifndef CLICK_USERLEVEL
#define CLICK_USERLEVEL 1
#endif
#define HAVE_BATCH 1
#define HAVE_INT64_TYPES 1
#define HAVE_MULTITHREAD 1

#define CLICK_DECLS
#define CLICK_ENDDECLS
#define CLICK_USING_DECLS
#define CLICK_COLD __attribute__((cold))
#define CLICK_WARN_UNUSED_RESULT __attribute__((warn_unused_result))
#define CLICK_SIZE_PACKED_ATTRIBUTE __attribute__((packed))
#define CLICK_CACHE_LINE_SIZE 64

// Directives for Click's own build tool. EXPORT_ELEMENT is in <click/element.hh>.
#define ELEMENT_REQUIRES(...)
#define ELEMENT_PROVIDES(...)
#define ELEMENT_LIBS(...)
#define ELEMENT_MT_SAFE(...)

#ifndef likely
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#endif
