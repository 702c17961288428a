#include "driver/dpdk/advice.hh"

#include <linux/capability.h>
#include <net/if.h>
#include <rte_devargs.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_pci.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <click/error.hh>
#include <filesystem>
#include <fstream>

namespace flowkeel::driver {
namespace {

namespace fs = std::filesystem;

bool mentions(const String& text, std::string_view words) {
  return text.view().find(words) != std::string_view::npos;
}

bool has_flag(const EalStart& start, const char* flag) {
  return std::find(start.arguments.begin(), start.arguments.end(), flag) != start.arguments.end();
}

/// The value of `key` among a device's comma-separated arguments.
String device_argument(const String& arguments, const String& key) {
  const String text = "," + arguments + ",";
  const size_t at = text.view().find(("," + key + "=").view());
  if (at == std::string_view::npos) return {};
  const String rest = text.substring(static_cast<int>(at) + key.length() + 2);
  return rest.substring(0, rest.find_left(','));
}

String link_target(const fs::path& link) {
  std::error_code ignored;
  return fs::read_symlink(link, ignored).filename().c_str();
}

String explain_huge_pages() {
  uint64_t free_pages = 0;
  std::error_code ignored;
  for (const auto& size : fs::directory_iterator("/sys/kernel/mm/hugepages", ignored))
    if (uint64_t count = 0; std::ifstream(size.path() / "free_hugepages") >> count) free_pages += count;
  if (!free_pages)
    return "no huge pages are free. Reserve some with `dpdk-hugepages.py --setup 1G`, or for software "
           "devices "
           "add --no-huge -m 512";
  std::ifstream mounts("/proc/mounts");
  for (std::string source, folder, type, rest; getline(mounts >> source >> folder >> type, rest);) {
    if (type != "hugetlbfs") continue;
    if (access(folder.c_str(), W_OK) == 0) return "too few huge pages are free. Reserve more, or lower -m";
    return "no permission to use the huge pages in " + String(folder) + ". Run as root, or add --in-memory";
  }
  return "no hugetlbfs is mounted. Run `dpdk-hugepages.py --mount`, or add --in-memory";
}

String explain_pci_device(const EalStart& start, const rte_pci_addr& address) {
  char name[PCI_PRI_STR_SIZE];
  rte_pci_device_name(&address, name, sizeof name);
  const fs::path device = fs::path("/sys/bus/pci/devices") / name;
  if (access(device.c_str(), F_OK) < 0)
    return "This machine has no such PCI device; `dpdk-devbind.py --status` lists them";
  const String driver = link_target(device / "driver");
  // Mellanox's cards work through the kernel's driver.
  if (driver != "vfio-pci" && !mentions(driver, "uio") && !driver.starts_with("mlx"))
    return "The device is bound to " + (driver ? "the kernel's " + driver + " driver" : String("no driver")) +
           "; run `dpdk-devbind.py --bind vfio-pci " + name + "`";
  const String group = "/dev/vfio/" + link_target(device / "iommu_group");
  if (driver == "vfio-pci" && access(group.c_str(), R_OK | W_OK) < 0 && errno == EACCES)
    return "There is no permission to open " + group + "; run as root, or chown that file";
  if (has_flag(start, "--no-pci")) return "Take --no-pci out of DPDK's arguments";
  return "DPDK did not take the device: see that no other process has it, that -a and -b let it through, and "
         "that "
         "its driver's package (librte-net-*) is installed";
}

/// About the first --vdev that gave no port.
String explain_virtual_devices(const EalStart& start) {
  for (int i = 0; i < start.arguments.size(); ++i) {
    const bool joined = start.arguments[i].starts_with("--vdev=");
    if (!joined && (i == 0 || start.arguments[i - 1] != "--vdev")) continue;
    const String device = start.arguments[i].substring(joined ? 7 : 0);
    const String name = device.substring(0, (device + ",").find_left(','));
    if (!mentions(start.log, ("failed to initialize " + name + " ").view())) continue;
    const String subject = "--vdev " + name + " failed: ", interface = device_argument(device, "iface");
    if (interface && !name.starts_with("net_tap") && !if_nametoindex(interface.c_str()))
      return subject + "no network device is named '" + interface + "'; `ip link` lists them";
    if (mentions(start.log, "larger than combined queue count"))
      return subject + interface + " has too few queues; lower queue_count, or raise them with `ethtool -L " +
             interface + " combined N`";
    return subject + "check its arguments against what DPDK logged above";
  }
  return {};
}

struct PortDevice {
  explicit PortDevice(uint16_t port) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_info_get(port, &info) < 0) return;
    driver = info.driver_name;
    if (const rte_devargs* given = rte_dev_devargs(info.device); given && given->args)
      arguments = given->args;
  }
  String driver, arguments;
};

/// Over the whole machine, which the root of a user namespace does not have.
bool may_load_bpf() {
  constexpr ino_t first_user_namespace = 0xEFFFFFFD;  // fixed by the kernel
  struct stat own {};
  if (stat("/proc/self/ns/user", &own) == 0 && own.st_ino != first_user_namespace) return false;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2]{};
  syscall(SYS_capget, &header, sets);
  const auto has = [&](int capability) { return sets[capability / 32].effective >> capability % 32 & 1; };
  return has(CAP_NET_ADMIN) && has(CAP_NET_RAW) && has(CAP_IPC_LOCK) && (has(CAP_BPF) || has(CAP_SYS_ADMIN));
}

}  // namespace

String explain_eal_failure(const EalStart& start, int error) {
  const String& log = start.log;
  if (mentions(log, "invalid core list") || mentions(log, "invalid coremask") ||
      mentions(log, "for --lcores"))
    return ErrorHandler::xformat("it cannot use the cores that it was given. Name some of 0-%ld with -l",
                                 sysconf(_SC_NPROCESSORS_CONF) - 1);
  if (mentions(log, "Invalid 'command line'"))
    return "it refuses one of the arguments between --dpdk and --, as it logged above";
  if (mentions(log, "Unable to parse device"))
    return "it does not know a device that it was given. A --vdev is a driver's name and a number, such as "
           "net_af_xdp0, and needs that driver's package (librte-net-*)";
  if (mentions(log, "Cannot create lock") || mentions(log, "another primary process"))
    return "another DPDK process is running. Give this one its own --file-prefix, or add --in-memory";
  if (mentions(log, "runtime directory"))
    return "no permission to make its runtime directory. Run as root, or set RUNTIME_DIRECTORY to a folder "
           "of yours";
  if (mentions(log, "hugepage information") || mentions(log, "Cannot init memory"))
    return has_flag(start, "--no-huge") ? "it cannot have that much memory. Lower -m" : explain_huge_pages();
  if (mentions(log, "IOVA as 'PA'"))
    return "no permission to read physical addresses. Run as root, or add --iova-mode=va";
  if (mentions(log, "Cannot probe devices"))
    return "it could not take a device. See that each -a names one that is bound to vfio-pci and free";
  return String(rte_strerror(error)) +
         ". Without huge pages or a NIC, try --dpdk --no-huge -m 512 --no-pci --";
}

String explain_missing_port(const EalStart& start, const String& name) {
  if (rte_pci_addr address{}; mentions(name, ":") && rte_pci_addr_parse(name.c_str(), &address) == 0)
    return explain_pci_device(start, address);
  if (if_nametoindex(name.c_str()))
    return name + " belongs to the kernel; reach it with --vdev=net_af_xdp0,iface=" + name +
           " and call the port net_af_xdp0";
  if (String failed = explain_virtual_devices(start)) return failed;
  if (rte_eth_dev_count_avail()) return {};
  return has_flag(start, "--no-pci")
             ? "Add a --vdev, or take out --no-pci"
             : "Bind a NIC with `dpdk-devbind.py --bind vfio-pci ADDRESS`, or add a --vdev";
}

String explain_queue_limit(uint16_t port) {
  const String driver = PortDevice(port).driver, fewer = "Lower N_QUEUES or MAXTHREADS";
  if (driver == "net_af_xdp") return fewer + ", or raise queue_count in its --vdev";
  if (driver == "net_af_packet") return fewer + ", or raise qpairs in its --vdev";
  if (driver == "net_pcap") return fewer + ", or give its --vdev a file for each queue";
  return fewer + ", or use fewer elements on the port";
}

String explain_port_failure(uint16_t port, int error) {
  const PortDevice device(port);
  if (device.driver == "net_af_xdp" && !may_load_bpf())
    return "There is no permission for AF_XDP: run as root, outside any user namespace, or with "
           "CAP_NET_ADMIN, "
           "CAP_NET_RAW, CAP_BPF and CAP_IPC_LOCK";
  if (device.driver == "net_af_xdp")
    return "See that no other AF_XDP socket has that queue of " + device_argument(device.arguments, "iface") +
           ", that its MTU is at most 1500, and that there are 4096 mbufs for each queue";
  if (error == EPERM || error == EACCES) return "Run as root";
  if (error == ENOMEM) return "Give DPDK more memory with -m, or lower NDESC";
  return error == EINVAL ? "Check MTU and NDESC against what DPDK logged above" : "";
}

String explain_blind_spot(uint16_t port, int receive_queues) {
  const PortDevice device(port);
  const String count =
      device_argument(device.arguments, device.driver == "net_af_xdp" ? "queue_count" : "qpairs");
  if (!count || atoi(count.c_str()) <= receive_queues) return {};
  return "the kernel spreads frames over " + count + " queues, but only " + String(receive_queues) +
         " will be polled. Raise N_QUEUES";
}

}  // namespace flowkeel::driver
