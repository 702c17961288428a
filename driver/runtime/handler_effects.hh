// A handler flag of the bundled driver's own.
#pragma once

namespace flowkeel::driver {

/// Reading the handler changes something, so a READONLY ControlSocket refuses it. Clear of Handler::Flags.
constexpr int f_read_has_effects = 1 << 30;

}  // namespace flowkeel::driver
