# `make` builds every command into build/bin. `make demo`, `check` and `bench` also do their own set-up.
BUILD ?= build
JOBS ?= $(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

BUILD_PACKAGES := autoconf g++ pkg-config libdpdk-dev libpcap-dev libssl-dev libxxhash-dev libfmt-dev \
  nlohmann-json3-dev libgtest-dev zlib1g-dev libbz2-dev libhtp-dev libpcre2-dev python3-venv iproute2 nftables netbase ethtool \
  clang-16 llvm-16-dev libclang-16-dev $(if $(filter x86_64,$(shell uname -m)),libipsec-mb-dev)
CHECK_PACKAGES := iptables clang-format-16 clang-tidy-16 llvm-16-tools libclang-rt-16-dev curl iperf3 iputils-ping traceroute iputils-tracepath \
  tshark openssl graphviz patch chromium chromium-driver wireguard-tools wireguard-go fping bind9-dnsutils
BENCH_PACKAGES := conntrackd keepalived iperf3 gdnsd

# Debian starts a daemon when it installs one. Tests and benchmarks run their own, so one that this installs is stopped.
install-daemon = PATH=$$PATH:/usr/sbin command -v $(2) >/dev/null || { tools/install-packages $(1) && { \
  test ! -d /run/systemd/system || $$(test "$$(id -u)" = 0 || echo sudo) systemctl disable --now $(2); }; }

# With built-in rules, make would look for a way to build each dependency file.
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all
.PHONY: demo check bench clean

demo:
	@tools/install-packages $(BUILD_PACKAGES)
	@$(SUBMAKE) all
	@$(BUILD)/bin/flowkeel demo conf/edge.yaml

check:
	@tools/install-packages $(BUILD_PACKAGES) $(CHECK_PACKAGES)
	@$(call install-daemon,etcd-server,etcd)
	@$(call install-daemon,nginx-light,nginx)
	@$(call install-daemon,gdnsd,gdnsd)
	@$(SUBMAKE) all unit-tests lint
	@$(SUBMAKE) test

bench:
	@tools/install-packages $(BUILD_PACKAGES) wireguard-tools wireguard-go fping bind9-dnsutils iputils-ping
	@for daemon in $(BENCH_PACKAGES); do $(call install-daemon,$$daemon,$$daemon) || exit; done
	@$(SUBMAKE) all
	@$(BUILD)/bin/flowkeel bench $(BENCH_OPTIONS)

clean:
	rm -rf $(BUILD)

# The goals above come before configure, which needs the packages that they install.
ifneq ($(filter-out demo check bench clean,$(or $(MAKECMDGOALS),all)),)
include config.mk
include mk/build.mk mk/package.mk mk/pass.mk mk/python.mk mk/install.mk mk/check.mk mk/fuzz.mk

configure: configure.ac
	@command -v autoconf >/dev/null || { echo "autoconf is missing. On Debian 12, run:"; \
	  echo "    sudo apt-get install $(BUILD_PACKAGES)"; exit 1; }
	autoconf --force

config.mk: configure config.mk.in
	if test -x config.status; then ./config.status --recheck && ./config.status; else ./configure; fi
endif
