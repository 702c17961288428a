# A provider with two points of presence, and two tenants that use the same private range. See docs/provider.md.
pops:
  east: {endpoint: 198.18.10.1, addresses: 198.18.11.0/24, nameserver: east.provider.test, nodes: [e1, e2]}
  west: {endpoint: 198.18.20.1, addresses: 198.18.21.0/24, nameserver: west.provider.test, nodes: [w1, w2]}
clients:
  - {prefix: 198.18.2.0/24, probe: 198.18.2.1}
measure_every: 1
tenants: [tenants/acme.yaml, tenants/globex.yaml]
lab:
  delays:  # milliseconds, one way
    client:      {east: 4, west: 20, acme-hq: 12, acme-branch: 20, globex-hq: 12}
    acme-hq:     {east: 10, west: 6}
    acme-branch: {east: 18, west: 3}
    globex-hq:   {east: 10, west: 6}
    east:        {west: 15}
