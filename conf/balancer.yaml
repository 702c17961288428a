# A load balancer for clients inside. In the lab its backends are two ports of `server`, and traffic for no
# service passes as it is. docs/balancer.md also has the more usual case, with the clients outside.
name: balancer
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw, type: firewall, rules: edge.rules}
  - name: lb
    type: balancer
    clients: inside
    services:
      - name: web
        address: 198.18.2.100
        port: 80
        check: tcp
        backends:
          - {address: 198.18.2.1, port: 8001, weight: 2}
          - {address: 198.18.2.1, port: 8002}
      - name: echo
        address: 198.18.2.100
        protocol: udp
        port: 7000
        check: icmp
        backends: 198.18.2.1
