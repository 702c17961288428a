AC_INIT([flowkeel], [0.1.0])
AC_CONFIG_SRCDIR([config.mk.in])

dnl Every check records what is missing, so that one run names the whole package line.
missing=
AC_DEFUN([FLOWKEEL_NEED], [missing="$missing $1"])
AC_DEFUN([FLOWKEEL_PROGRAM], [
  AC_PATH_PROGS([$1], [$2], [], [$PATH:/usr/sbin:/sbin])
  AS_IF([test -z "[$]$1"], [FLOWKEEL_NEED([$3])])])
AC_DEFUN([FLOWKEEL_LIBRARY], [
  AC_MSG_CHECKING([for $1])
  AS_IF([test -n "$PKG_CONFIG" && "$PKG_CONFIG" --exists $1],
        [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); FLOWKEEL_NEED([$2])])])

AC_ARG_VAR([CXX], [C++20 compiler])
AC_ARG_VAR([CXXFLAGS], [C++ compiler flags])
AC_ARG_VAR([LDFLAGS], [linker flags])
AC_ARG_VAR([PYTHON], [Python 3.11 or newer])
: ${CXXFLAGS=-O2 -g1}

AC_CHECK_PROGS([CXX], [g++ clang++])
AC_MSG_CHECKING([whether the compiler takes C++20])
AS_IF([test -n "$CXX" && echo '#include <span>
std::span<int> s;' | $CXX -std=c++20 -fsyntax-only -x c++ - 2>&AS_MESSAGE_LOG_FD],
      [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); FLOWKEEL_NEED([g++])])

FLOWKEEL_PROGRAM([PKG_CONFIG], [pkg-config], [pkg-config])
FLOWKEEL_LIBRARY([libdpdk], [libdpdk-dev])
FLOWKEEL_LIBRARY([libpcap], [libpcap-dev])
FLOWKEEL_LIBRARY([zlib], [zlib1g-dev])
AC_MSG_CHECKING([for libbz2])
AS_IF([test -n "$CXX" && echo '#include <bzlib.h>
bz_stream s;' | $CXX -fsyntax-only -x c++ - 2>&AS_MESSAGE_LOG_FD],
      [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); FLOWKEEL_NEED([libbz2-dev])])
FLOWKEEL_LIBRARY([libcrypto], [libssl-dev])
dnl Optional: without it, AES-GCM is OpenSSL's, which costs more for each packet.
AC_ARG_WITH([ipsec-mb], [AS_HELP_STRING([--without-ipsec-mb], [use only OpenSSL for AES-GCM])])
AC_MSG_CHECKING([for libipsec-mb])
AS_IF([test "$with_ipsec_mb" != no && test -n "$CXX" && echo '#include <intel-ipsec-mb.h>
int main() { return imb_get_errno(alloc_mb_mgr(0)); }' |
         $CXX -x c++ - -lIPSec_MB -o conftest 2>&AS_MESSAGE_LOG_FD],
      [AC_MSG_RESULT([yes]); IPSEC_MB_LIBS=-lIPSec_MB], [AC_MSG_RESULT([no])])
AC_SUBST([IPSEC_MB_LIBS])
FLOWKEEL_LIBRARY([htp], [libhtp-dev])
FLOWKEEL_LIBRARY([libpcre2-8], [libpcre2-dev])
FLOWKEEL_LIBRARY([libxxhash], [libxxhash-dev])
FLOWKEEL_LIBRARY([fmt], [libfmt-dev])
FLOWKEEL_LIBRARY([nlohmann_json], [nlohmann-json3-dev])
FLOWKEEL_LIBRARY([gtest_main], [libgtest-dev])
FLOWKEEL_PROGRAM([IP], [ip], [iproute2])
FLOWKEEL_PROGRAM([NFT], [nft], [nftables])
FLOWKEEL_PROGRAM([ETHTOOL], [ethtool], [ethtool])

dnl The plugin is loaded by the Clang whose headers it was built with.
AC_ARG_VAR([LLVM_CONFIG], [llvm-config of LLVM and Clang 16 or newer])
AC_MSG_CHECKING([for LLVM and Clang 16 or newer])
for candidate in ${LLVM_CONFIG:-llvm-config-16 llvm-config-17 llvm-config-18 llvm-config-19 llvm-config-20 llvm-config}; do
  CLANG=`"$candidate" --bindir 2>/dev/null`/clang++
  LLVM_INCLUDE=`"$candidate" --includedir 2>/dev/null`
  test -x "$CLANG" && test -f "$LLVM_INCLUDE/llvm/IR/Module.h" && test -f "$LLVM_INCLUDE/clang/AST/Decl.h" &&
    test `"$candidate" --version | sed 's/\..*//'` -ge 16 && break
  CLANG=
done
AS_IF([test -n "$CLANG"], [AC_MSG_RESULT([$CLANG])],
      [AC_MSG_RESULT([no]); FLOWKEEL_NEED([clang-16 llvm-16-dev libclang-16-dev])])
AC_SUBST([CLANG])
AC_SUBST([LLVM_INCLUDE])

AC_PATH_PROGS([PYTHON], [python3], [], [/usr/bin:$PATH])
AC_MSG_CHECKING([for Python 3.11 or newer with venv])
AS_IF([test -n "$PYTHON" &&
       "$PYTHON" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>&AS_MESSAGE_LOG_FD],
      [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); FLOWKEEL_NEED([python3-venv])])

AS_IF([test -n "$missing"],
      [AC_MSG_ERROR([packages are missing. On Debian 12, run:
    sudo apt-get install$missing])])

AC_ARG_WITH([click],
  [AS_HELP_STRING([--with-click=PREFIX], [let `make package' build for the Click or FastClick in PREFIX])])
AS_CASE([$with_click],
  [no], [with_click=],
  [yes], [with_click=/usr/local])
AS_IF([test -n "$with_click" && test ! -f "$with_click/include/click/element.hh"],
      [AC_MSG_ERROR([no Click in $with_click: include/click/element.hh is not there. Give the prefix that Click's `make install' used.])])
AC_SUBST([WITH_CLICK], [$with_click])

AC_CONFIG_FILES([config.mk])
AC_OUTPUT
