# A NAT with a pool that the upstream router sends to it, random ports, limits, and servers behind port forwards.
name: office
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24, gateway: 198.18.2.1}
functions:
  - {name: fw, type: firewall, rules: office.rules}
  - name: nat
    type: nat
    address: 198.18.3.0/30
    port_choice: random
    filtering: address
    host_limit: 10000
    forwards:
      - {protocol: tcp, address: 198.18.2.254, port: 80, to: 198.18.1.1, to_port: 8080}
      - {protocol: udp, address: 198.18.2.254, port: 5000-5009, to: 198.18.1.1}
