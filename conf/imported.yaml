# Takes over from a Linux router, with the output of its iptables-save as the policy.
name: imported
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - name: fw
    type: firewall
    rules: imported.iptables
    interfaces: {inside: [eth1, eth2=198.18.1.128/26], outside: eth0, absent: tun+}
    waive: [log, nat]   # The function below does the masquerading.
  - {name: nat, type: nat}
