"""What the flow layer, encrypted tokens and the rule exchange cost. One process has both ends, and no I/O."""

import json
import string
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from random import Random

from flowkeel.bench.context import Context
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError
from flowkeel.ids import documents, exchange, native
from flowkeel.ids.compiler import Compilation, Sources, compile_rules
from flowkeel.ids.tokens import Format
from flowkeel.private.keys import generate
from flowkeel.rules.sources import Source

RUNS = 7
FEW_KEYWORDS, FEW_EVENTS, MANY_EVENTS = 10, 4, 64

_Counts = dict[str, int]
_SEPARATORS = [" "] * 12 + [", ", ". ", "</p>\n<p>", ' <a href="/', '">', "</a> "]


@dataclass(frozen=True)
class Scale:
    text: int = 8 << 20
    keywords: int = 10_000
    flows: int = 192_000
    circuits: int = 200


def measure(context: Context, scale: Scale | None = None) -> Iterator[Result]:
    bench = _Bench(context, scale or Scale())
    yield bench.tokens()
    yield bench.detection()
    yield bench.events()
    yield bench.set_up()


def _page(size: int) -> bytes:
    """Words with Zipf's frequencies, in markup."""
    random = Random(1)
    words = ["".join(random.choices(string.ascii_lowercase, k=random.randint(2, 9))) for _ in range(20_000)]
    chosen = random.choices(words, cum_weights=[*accumulate(1 / n for n in range(1, 20_001))], k=size // 4)
    return "".join(word + random.choice(_SEPARATORS) for word in chosen).encode()[:size]


def _timed(job: str, **options: object) -> _Counts:
    return dict(json.loads(native.run(job, b"", **options)))


class _Bench:
    def __init__(self, context: Context, scale: Scale) -> None:
        self._context, self._scale = context, scale
        self._key, self._text = context.scratch / "dpi.key", context.scratch / "dpi.text"
        self._key.unlink(missing_ok=True)
        generate(self._key)
        self._text.write_bytes(_page(scale.text))

    def _compile(self, keywords: int, form: Format) -> Compilation:
        """A rule for each keyword of 8 bytes. The text has none of them."""
        rule = 'alert tcp any any -> any any (content:"K{0:07}"; sid:{0};)\n'
        text = "".join(map(rule.format, range(1, keywords + 1)))
        return compile_rules(Sources([Source.decode("generated", text.encode())]), form, {})

    def _rules(self, keywords: int, form: Format) -> Path:
        folder = self._context.scratch / f"dpi-{keywords}-{form.tokens}-{form.token_bits}"
        folder.mkdir(exist_ok=True)
        compilation, key = self._compile(keywords, form), exchange.token_key_of(self._key)
        for name, content in exchange.own_files(
            compilation.rulings, compilation, key, reveal=False, cached=False
        ).items():
            (folder / name).write_bytes(content)
        return folder

    def _contest(self, title: str, *contenders: Contender[_Counts]) -> tuple[Contender[_Counts], ...]:
        self._context.say(title)
        alternate(self._context.runs or RUNS, self._context.say, *contenders)
        return contenders

    def tokens(self) -> Result:
        title = "Encrypting tokens"
        gateway = self._rules(FEW_KEYWORDS, Format()) / documents.GATEWAY_FILE
        run = partial(_timed, "time-tokens", text=str(self._text), gateway=str(gateway))
        both = self._contest(
            title,
            Contender("interleaved AES-NI", partial(run, reference=False)),
            Contender("OpenSSL's EVP", partial(run, reference=True)),
        )
        ours, plain = (
            each.figure("M tokens/s", lambda r: 1000 * r["tokens"] / r["nanoseconds"]) for each in both
        )
        details = [each.figure("ns", lambda r: r["nanoseconds"] / r["tokens"], "a token") for each in both]
        note = "BlindBox reports 69 ns a token."
        return Result("dpi.tokens", title, ours, plain, Target("ratio", ">=", 3), details, note)

    def _inspect(self, folder: Path) -> _Counts:
        files = {"gateway": folder / documents.GATEWAY_FILE, "detector": folder / documents.DETECTOR_FILE}
        files |= {"text": self._text, "key": self._key}
        counts = _timed("time-inspection", **{name: str(path) for name, path in files.items()})
        if counts["released"] != self._scale.text:
            raise FlowkeelError(f"only {counts['released']} of {self._scale.text} bytes were let through")
        return counts

    def detection(self) -> Result:
        many = self._scale.keywords
        title = f"Detection with {many:,} keywords"
        kinds = {
            f"{many:,} keywords": (many, Format()),
            f"{FEW_KEYWORDS} keywords": (FEW_KEYWORDS, Format()),
            f"{many:,} keywords, 40-bit tokens": (many, Format(token_bits=40)),
            f"{many:,} keywords, 40-bit delimiter tokens": (many, Format(tokens="delimiter", token_bits=40)),
        }
        runs = (Contender(label, partial(self._inspect, self._rules(*kind))) for label, kind in kinds.items())
        contenders = self._contest(title, *runs)

        def rate(where: str, counts: _Counts) -> float:
            return 8000 * counts["released"] / counts[f"{where}_nanoseconds"]

        ours, few, *details = (each.figure("Mbit/s", partial(rate, "detector")) for each in contenders)
        for each in contenders:
            details.append(each.figure("Mbit/s", partial(rate, "gateway"), "the gateway"))
            details.append(each.figure("x", lambda r: 1 + r["channel_bytes"] / r["released"], "bandwidth"))
        note = "BlindBox reports 186 Mbit/s, and 4 times the bandwidth, or 2.5 with delimiter tokens."
        return Result("dpi.detection", title, ours, few, Target("ratio", ">=", 0.5), details, note)

    def events(self) -> Result:
        title = f"{MANY_EVENTS} events for each of {self._scale.flows:,} flows"

        def run(events: int) -> _Counts:
            counts = _timed(
                "time-events", text=str(self._text), flows=self._scale.flows, events=events, rounds=3
            )
            if counts["bytes"] != 1400 * counts["segments"] or counts["calls"] < counts["segments"]:
                raise FlowkeelError("some segments raised no event")
            return counts

        both = self._contest(
            title, *(Contender(f"{n} events", partial(run, n)) for n in (MANY_EVENTS, FEW_EVENTS))
        )
        many, few = (each.figure("Gbit/s", lambda r: 8 * r["bytes"] / r["nanoseconds"]) for each in both)
        details = [
            each.figure("calls", lambda r: r["calls"] / r["segments"], "handlers a segment") for each in both
        ]
        return Result("dpi.events", title, many, few, Target("ratio", ">=", 0.8), details)

    def set_up(self) -> Result:
        title, count, folder = (
            "Obfuscated rule encryption, for each keyword",
            self._scale.circuits,
            self._context.scratch,
        )
        key, circuits = folder / "generator", folder / documents.CIRCUITS_FILE
        for old in folder.glob("generator*"):
            old.unlink()
        signer, compilation = documents.generate_signing_key(key), self._compile(count, Format())
        offer, secret = folder / documents.OFFER_FILE, folder / documents.SECRET_FILE

        def run() -> list[float]:
            times = [time.monotonic()]
            made = exchange.obfuscate(compilation.rulings, compilation.form)
            for path, document in ((offer, made.offer), (secret, made.theirs)):
                path.write_bytes(document.encode(documents.read_signing_key(key)))
            times.append(time.monotonic())
            native.run(
                "garble", offer=str(offer), signer=str(signer), key=str(self._key), output=str(circuits)
            )
            times.append(time.monotonic())
            exchange.evaluate(secret, circuits)
            return [
                1000 * (end - start) / count
                for start, end in zip(times, [*times[1:], time.monotonic()], strict=True)
            ]

        self._context.say(title)
        one = Contender("garbling and evaluating", run)
        alternate(self._context.runs or 3, self._context.say, one)
        details = [
            one.figure("ms", lambda laps: laps[1], "the site"),
            one.figure("ms", lambda laps: laps[2], "the provider"),
            one.figure("ms", lambda laps: laps[0], "the generator, once for all sites"),
            one.figure("kB", lambda _: circuits.stat().st_size / count / 1000, "a circuit"),
        ]
        note = "BlindBox reports 9.7 ms and 599 kB."
        return Result(
            "dpi.set-up", title, one.figure("ms", lambda laps: sum(laps[1:])), details=details, note=note
        )
