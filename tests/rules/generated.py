"""Writes random rule sets as an operator would, for a router with lan0 and lan1 inside and wan0 outside."""

INSIDE = {"lan0": [], "lan1": ["10.1.0.0/16", "fd00:1::/32"]}
OUTSIDE = "wan0"

_NETWORKS = {
    4: [
        "10.0.0.0/8",
        "10.1.0.0/16",
        "10.1.2.0/24",
        "10.1.2.3",
        "172.16.4.0/22",
        "192.168.7.128/25",
        "192.168.9.9",
    ],
    6: [
        "fd00::/16",
        "fd00:1::/32",
        "fd00:1:2::/48",
        "fd00:1:2::3",
        "fd10:4::/61",
        "fd20::100/120",
        "fd30::9",
    ],
}
_RANGES = {4: "10.1.2.2-10.2.0.5", 6: "fd00:1:2::2-fd00:2::5"}
_HOLES = {4: ("10.0.2.0", "255.252.255.0"), 6: ("fd00:0:2::", "ffff:fffc:ffff::")}
_PORTS = [22, 25, 53, 80, 443, 1023, 1024, 5000, 65535]
_STATES = ["new", "established", "related", "invalid", "untracked"]
_FLAGS = ["fin", "syn", "rst", "psh", "ack", "urg"]


class _Writer:
    def __init__(self, random, hook):
        self.random, self.hook = random, hook

    def any(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, choices, most=3):
        return self.random.sample(choices, self.random.randint(1, most))

    def times(self, low, high):
        return range(self.random.randint(low, high))

    def ports(self, dash):
        low, high = sorted(self.random.sample(_PORTS, 2))
        return self.any(str(low), str(high), f"{low}{dash}{high}")


class _Iptables(_Writer):
    def dump(self, version):
        self.version, last = version, self.hook.upper()
        mangle = ["PREROUTING", last] + ["POSTROUTING"] * (self.hook == "forward")
        tables = [("raw", ["PREROUTING"]), ("mangle", mangle)]
        text = "".join(self.table(name, hooks) for name, hooks in tables if self.chance(0.4))
        return text + self.table("filter", [last])

    def table(self, name, hooks):
        users = [f"chain{number}" for number in self.times(0, 3)]
        policy = self.any("ACCEPT", "DROP") if name == "filter" else "ACCEPT"
        lines = [
            f"*{name}",
            *(f":{hook} {policy} [0:0]" for hook in hooks),
            *(f":{u} - [0:0]" for u in users),
        ]
        self.limits = len(hooks) == 1
        for index, chain in enumerate([*hooks, *users]):
            later = users[max(0, index + 1 - len(hooks)) :]
            for _ in self.times(4, 9) if name == "filter" else self.times(1, 3):
                command = self.any("-A", "-A", "-A", "-I")
                lines.append(f"{command} {chain} {self.rule(name, chain, later)}")
        if name == "filter":
            lines.append(f"-A {'FORWARD' if self.hook == 'input' else 'INPUT'} -j DROP")
        return "\n".join([*lines, "COMMIT", ""])

    def no(self):
        return "! " if self.chance(0.25) else ""

    def rule(self, table, chain, later):
        protocol = self.any(None, None, "tcp", "tcp", "udp", "icmp")
        makers = [self.address, self.state, self.mark, self.other, lambda: self.interface(chain)]
        words = [make() for make in self.some(makers, 2)] if not protocol or self.chance(0.6) else []
        if protocol:
            words += [self.transport(protocol)]
        elif self.chance(0.15):
            words += [f"{self.no()}-p {self.any('tcp', 'udp', 'esp', '99')}"]
        if self.limits and self.chance(0.1):
            limit = f"-m limit --limit {self.any(1, 3)}/hour --limit-burst {self.any(1, 3, 8)}"
            words.insert(self.any(0, len(words)), limit)
        return " ".join([*words, self.target(table, protocol, later)])

    def address(self):
        flag, network = self.any("-s", "-d"), self.any(*_NETWORKS[self.version])
        return self.any(
            f"{self.no()}{flag} {network}",
            f"{self.no()}--source {network} {self.no()}--destination {self.any(*_NETWORKS[self.version])}",
            f"{flag} {','.join(self.some(_NETWORKS[self.version]))}",
            f"{self.no()}{flag} {'/'.join(_HOLES[self.version])}",
            f"-m iprange {self.no()}{self.any('--src-range', '--dst-range')} {_RANGES[self.version]}",
        )

    def interface(self, chain):
        flags = {"PREROUTING": ["-i"], "INPUT": ["-i"], "POSTROUTING": ["-o"]}.get(chain, ["-i", "-o"])
        return f"{self.no()}{self.any(*flags)} {self.any('lan0', 'lan1', 'lan+', 'wan0', 'wan0', 'lo')}"

    def state(self):
        states = ",".join(self.some(_STATES)).upper()
        way = f"--ctdir {self.any('ORIGINAL', 'REPLY')}"
        ct = f"-m conntrack {self.no()}--ctstate {states}"
        return self.any(f"-m state {self.no()}--state {states}", ct, ct, f"-m conntrack {way}", f"{ct} {way}")

    def mark(self):
        return f"-m mark {self.no()}--mark {self.any('0x0', '0x1', '0x1/0x1', '0x2/0x3', '0x0/0x6')}"

    def other(self):
        ttl = "ttl" if self.version == 4 else "hl"
        return self.any(
            f"-m length {self.no()}--length {self.any('60:100', '0:80', '120')}",
            f"-m {ttl} --{ttl}-{self.any('eq', 'lt', 'gt')} {self.any(5, 64, 200)}",
            f"-m dscp {self.no()}{self.any('--dscp 0', '--dscp 46', '--dscp-class CS0')}",
            '-m comment --comment "-j \\"DROP\\" # it\'s text"',
        )

    def transport(self, protocol):
        if protocol == "icmp" and self.version == 4:
            kind = self.any("8", "echo-reply", "3/1", "any", "time-exceeded", "host-unreachable")
            return f"-p icmp {self.no()}--icmp-type {kind}"
        if protocol == "icmp":
            kind = self.any("128", "echo-reply", "1/1", "time-exceeded", "no-route", "neighbour-solicitation")
            return f"-p ipv6-icmp -m icmp6 {self.no()}--icmpv6-type {kind}"
        service = self.any("domain", "1024:")
        several = ",".join([self.ports(":"), *map(str, self.some(_PORTS))])
        choices = [
            "",
            f"{self.no()}--dport {self.ports(':')}",
            f"-m {protocol} {self.no()}--sport {self.ports(':')} {self.no()}--dport {service}",
            f"-m multiport {self.no()}{self.any('--sports', '--dports', '--ports')} {several}",
        ]
        if protocol == "tcp":
            mask = self.some(_FLAGS, 4)
            wanted = ",".join(self.some(mask, 1)) if self.chance(0.7) else "NONE"
            choices += [
                f"{self.no()}--syn",
                f"{self.no()}--tcp-flags {','.join(mask).upper()} {wanted.upper()}",
            ]
        return f"-p {protocol} {self.any(*choices)}"

    def target(self, table, protocol, later):
        marks = ["--set-mark 0x1", "--set-xmark 0x2/0x3", "--or-mark 0x4", "--xor-mark 0x1", "--and-mark 0x2"]
        choices = ["-j ACCEPT", "-j ACCEPT", "-j DROP", "-j RETURN", f"-j MARK {self.any(*marks)}"]
        choices += [f"{self.any('-j', '-j', '-g')} {chain}" for chain in later]
        if table == "filter":
            reset = " --reject-with tcp-reset" if protocol == "tcp" else ""
            choices += ["-j ACCEPT", "-j DROP", f"-j REJECT{reset}", self.any("", "-j LOG --log-prefix x")]
        else:
            choices += [f"-j MARK {mark}" for mark in marks]
        return self.any(*choices)


class _Nftables(_Writer):
    def ruleset(self):
        families = self.any(["inet"], ["inet"], ["ip", "ip6"], ["inet", "ip"], ["ip6", "inet"])
        ports = ", ".join(map(str, self.some(_PORTS)))
        return f"define ports = {{ {ports} }}\n" + "".join(map(self.table, families))

    def table(self, family):
        self.versions = {"ip": [4], "ip6": [6], "inet": [4, 6]}[family]
        self.family = family
        lines = [f"table {family} generated {{"]
        for version in self.versions:
            kind, networks = f"ipv{version}_addr", _NETWORKS[version]
            hosts = ", ".join(self.some(networks[2:3] + networks[4:]))
            pairs = ", ".join(f"{network} . {self.ports('-')}" for network in self.some(networks[3:]))
            lines += [
                f"set hosts{version} {{ type {kind}; flags interval; elements = {{ {hosts} }}; }}",
                f"set pairs{version} {{ type {kind} . inet_service; flags interval",
                f"elements = {{ {pairs} }}; }}",
            ]
        users = [f"chain{number}" for number in self.times(0, 3)]
        extra = ["prerouting", self.hook] + ["postrouting"] * (self.hook == "forward")
        hooks = [self.hook, *(self.any(*extra) for _ in self.times(0, 2))]
        self.limits, self.rejects = len(set(hooks)) == 1, "postrouting" not in hooks
        for index in reversed(range(len(users))):
            lines += [
                f"chain {users[index]} {{",
                *(self.rule(users[index + 1 :]) for _ in self.times(1, 4)),
                "}",
            ]
        for index, hook in enumerate(hooks):
            policy = self.any("accept", "accept", "drop") if index == 0 else "accept"
            head = f"type filter hook {hook} priority {self.any(-300, -150, 0, 0, 10)}; policy {policy};"
            rules = [self.rule(users) for _ in (self.times(4, 8) if index == 0 else self.times(1, 3))]
            lines += [f"chain base{index} {{", head, *rules, "}"]
        return "\n".join([*lines, "}", ""])

    def no(self):
        return "!= " if self.chance(0.25) else ""

    def rule(self, later):
        self.version = self.any(*self.versions)
        self.ip = "ip" if self.version == 4 else "ip6"
        self.protocol = self.any("tcp", "tcp", "udp", "icmp")
        makers = [
            self.address,
            self.state,
            self.mark,
            self.other,
            self.interface,
            self.transport,
            self.transport,
        ]
        words = [make() for make in dict.fromkeys(self.some(makers))]
        if self.limits and self.chance(0.12):
            limit = f"limit rate {self.any('', 'over ')}2/hour burst {self.any(1, 3, 8)} packets"
            words.insert(self.any(0, len(words)), limit)
        if self.chance(0.25):
            value = self.any("0x1", "0x2", "meta mark | 0x4", "meta mark ^ 0x1", "meta mark & 0x2 | 0x1")
            words.insert(self.random.randint(1, len(words)), f"meta mark set {value}")
        return " ".join([*words, self.any("", "", "counter", "log"), self.ending(later)])

    def ending(self, later):
        def verdict():
            calls = [f"{self.any('jump', 'jump', 'goto')} {chain}" for chain in later]
            return self.any("accept", "accept", "accept", "drop", "drop", "return", "continue", *calls)

        if self.chance(0.75):
            return self.any("reject", "") if self.rejects and self.chance(0.15) else verdict()
        key, values = self.any(
            ("ct state", self.some(_STATES)),
            ("meta mark", self.some(["0x0", "0x1", "0x2", "0x5"])),
            ("iifname", self.some(["lan0", "lan1", "wan0"])),
            (f"{self.ip} daddr", self.some(_NETWORKS[self.version][3:])),
            ("meta length", ["0-80", "100-150"]),
        )
        return f"{key} vmap {{ {', '.join(f'{value} : {verdict()}' for value in values)} }}"

    def address(self):
        field, networks = f"{self.ip} {self.any('saddr', 'daddr')}", _NETWORKS[self.version]
        value, mask = _HOLES[self.version]
        return self.any(
            f"{field} {self.no()}{self.any(*networks)}",
            f"{field} {self.no()}{{ {', '.join(self.some(networks[3:]))} }}",
            f"{field} {self.no()}{_RANGES[self.version]}",
            f"{field} {self.no()}@hosts{self.version}",
            f"{field} & {mask} {self.no() or '== '}{value}",
        )

    def interface(self):
        name = self.any("lan0", "lan1", "wan0", "wan0", "lo")
        return self.any(
            f"{self.any('iif', 'oif', 'iifname', 'oifname')} {self.no()}{name}",
            f'{self.any("iifname", "oifname")} {self.no()}"lan*"',
            f"iifname . oifname {self.no()}{{ lan0 . wan0, wan0 . lan1 }}",
        )

    def state(self):
        states = ", ".join(self.some(_STATES))
        way = self.any("original", "reply")
        return self.any(
            f"ct state {states}", f"ct state {self.no()}{{ {states} }}", f"ct direction {self.no()}{way}"
        )

    def mark(self):
        return self.any(f"meta mark {self.no()}{self.any('0x0', '0x1', '0x1-0x4')}", "meta mark & 0x3 != 0x0")

    def other(self):
        ttl = "ttl" if self.version == 4 else "hoplimit"
        return self.any(
            f"{self.any('meta', self.ip)} length {self.any('> 80', '<= 120', '60-100', '!= 60-100')}",
            f"{self.ip} {ttl} {self.any('<', '>=', '!=', '==')} {self.any(5, 64, 200)}",
            f"{self.ip} dscp {self.no()}{self.any('cs0', 'ef', '{ 0, 46 }')}",
            f"meta nfproto ipv{self.version}" if self.family == "inet" else "meta length > 50",
        )

    def transport(self):
        first = "ip protocol" if self.version == 4 else "ip6 nexthdr"
        icmp = "icmp" if self.version == 4 else "icmpv6"
        if self.protocol == "icmp":
            kinds = self.some(["echo-request", "echo-reply", "destination-unreachable", "time-exceeded"])
            kind = f"{icmp} type {self.no()}{{ {', '.join(kinds)} }}"
            protocols = (
                f"{self.any(first, 'meta l4proto')} {self.no()}{self.any('esp', '{ tcp, esp }', icmp)}"
            )
            return self.any(kind, f"{first} {icmp} {kind}", f"{kind} {icmp} code {self.no()}1", protocols)
        port = f"{self.protocol} {self.any('sport', 'dport', 'dport')}"
        choices = [
            f"{port} {self.no()}{self.ports('-')}",
            f"{port} {self.no()}{self.any('$ports', '{ ssh, https, 1024-5000 }')}",
            f"{port} {self.any('<', '>=')} 1024",
            f"meta l4proto {{ tcp, udp }} th dport {self.no()}{self.ports('-')}",
            "meta l4proto . th dport { tcp . 22, udp . 53, tcp . 443 }",
            f"{self.ip} saddr . {port} {self.no()}@pairs{self.version}",
        ]
        if self.protocol == "tcp":
            mask = self.some(_FLAGS, 4)
            choices += [
                f"tcp flags & ({'|'.join(mask)}) {self.any('==', '!=')} {self.any(mask[0], '0')}",
                "tcp flags "
                + self.any(", ".join(mask), "!= syn", "== syn", "{ syn, syn|ack }", "syn / syn,ack"),
            ]
        return self.any(*choices)


def rule_set(random, number):
    """The hook, and the rules by the program that loads them. Even numbers are for iptables."""
    hook = "input" if number % 8 >= 6 else "forward"
    if number % 2:
        return hook, {"nft": _Nftables(random, hook).ruleset()}
    programs = {4: "iptables-restore", 6: "ip6tables-restore"}
    versions = random.choice([[4], [6], [4, 6]])
    return hook, {programs[version]: _Iptables(random, hook).dump(version) for version in versions}
