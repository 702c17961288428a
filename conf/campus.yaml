# Behind an upstream router, with a pool of public addresses. Any two servers may die at once.
name: campus
protection:
  mode: chain
  failures: 2
  authenticate: true
inside:
  interface: lan
  address: [198.18.1.254/24, 198.18.5.254/24]
  routes:
    - {to: 198.18.64.0/18, via: 198.18.1.253}
outside:
  interface: wan
  address: [198.18.2.10/24, 198.18.2.11/24]
  gateway: 198.18.2.1
fabric: sync
functions:
  - name: fw
    type: firewall
    rules: campus.rules
    capacity: 100000
    timeouts: {udp: 120}
  - name: nat
    type: nat
    address: [198.18.2.10, 198.18.2.11]
    ports: 10000-60000
    capacity: 100000
