// Code that has nothing to do with state gets no hook and no warning.
//
// RUN: %cxx %s --emit-llvm -o %t.ll 2>&1 | count 0
// RUN: FileCheck %s < %t.ll
// RUN: FileCheck %s --check-prefix=SETUP < %t.ll
// RUN: FileCheck %s --check-prefix=GONE < %t.ll
#include "common.hh"

// GONE-NOT: flowkeel.state
// GONE-NOT: llvm.global.annotations
// GONE-NOT: call {{.*}}@flowkeel_global

struct Partly {
  FLOWKEEL_STATE int kept = 0;
  int setting = 0;
};

// Its destructor is reached through a thunk, and like any other is not judged as a packet's code.
struct Listener {
  virtual ~Listener();
};

struct Untouched : Base, Listener {
  FLOWKEEL_STATE int _count = 0;
  FLOWKEEL_STATE Vector<int> _list;
  FLOWKEEL_SOFT uint64_t _drops = 0;
  Partly _partly;
  int _setting = 0;
  Vector<int> _settings;
  __attribute__((annotate("theirs"))) int _annotated = 0;

  // SETUP-LABEL: define {{.*}}@_ZN9Untouched9configure
  // SETUP-NOT: hook_
  // SETUP: {{^}}}
  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _list.resize(10);
    _settings.push_back(1);
    _partly.setting = 1;
    return Args(conf, this, errh).read("COUNT", _count).read("SETTING", _setting).complete();
  }

  // CHECK-LABEL: define {{.*}}Untouched14reads_settings
  // CHECK-NOT: hook_
  // CHECK: {{^}}}
  CASE reads_settings(int* out) { *out = _setting + _settings[0] + _partly.setting; }

  // CHECK-LABEL: define {{.*}}Untouched12edits_packet
  // CHECK-NOT: hook_
  // CHECK: {{^}}}
  CASE edits_packet(Packet* packet) {
    WritablePacket* writable = packet->uniqueify();
    memset(writable->data(), 0, 4);
    writable->data()[8]--;
  }

  // A local of a marked type is nobody's state.
  // CHECK-LABEL: define {{.*}}Untouched6locals
  // CHECK-NOT: hook_
  // CHECK: {{^}}}
  CASE locals(int* out) {
    Partly local;
    local.kept++;
    HashTable<int, String> names;
    names[1] = "one";
    *out = local.kept + names.size();
  }

  // A statistic decides nothing, so it is not logged.
  // CHECK-LABEL: define {{.*}}Untouched9statistic
  // CHECK-NOT: hook_
  // CHECK: {{^}}}
  CASE statistic() { _drops++; }

  // CHECK-LABEL: define {{.*}}Untouched16other_annotation
  // CHECK: llvm.ptr.annotation
  CASE other_annotation(int* out) { *out = _annotated; }
};
EXPORT_ELEMENT(Untouched)
