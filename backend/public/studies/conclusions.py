"""What each study shows, worked out from its stored results. Each function needs all of them."""

from collections.abc import Callable, Iterable

from backend.bench.analysis.cost_model import Sample
from backend.bench.analysis.effects import Factor, Observation, analyse
from backend.bench.errors import UserError
from backend.bench.units import format_rate, span
from backend.jobs.analysis.effects import Section
from backend.public.studies.predictions import sweeps_in
from backend.public.studies.transcripts import Stored
from backend.results.models import Result

# In the paper's order, and with its low levels, so that the letters and the signs are its own.
FACTORS = (
    Factor("device", "tap-bridged", "tun"),
    Factor("transport", "udp", "tcp"),
    Factor("cipher", "none", "aes-256-cbc"),
    Factor("compression", "none", "lzo"),
    Factor("payload", "compressible", "random"),
)


def of_sizes(stored: list[Stored]) -> list[str]:
    at = {(each.result.tunnel, each.result.payload_bytes): each.rate_bps or 0 for each in stored}
    sweeps = {each.example.tunnel: each for each in sweeps_in(each.result for each in stored)}
    plain = ("ipip", "gre", "fou")
    losses = [1 - rate / at["ipip", size] for (name, size), rate in at.items() if name == "fou"]
    faster = sum(rate > at["none", size] for (_, size), rate in at.items())
    return [
        f"With full packets, IPIP, GRE and FoU fill the port, at {_rates(at[name, None] for name in plain)}. "
        f"L2TPv3 reaches {format_rate(at['l2tpv3', None])}, PPTP {format_rate(at['pptp', None])} and OpenVPN "
        f"{format_rate(at['openvpn', None])}, although it encrypts nothing.",
        f"Most of the cost is per packet, not per byte. OpenVPN takes {sweeps['openvpn'].per_packet_us:.0f} µs "
        f"for each, PPTP {sweeps['pptp'].per_packet_us:.0f} µs and L2TPv3 {sweeps['l2tpv3'].per_packet_us:.0f} µs.",
        f"Wrapping IPIP in UDP, which lets it pass NAT, costs {_range(losses, '{:.0%}'.format)}, "
        "on another firmware build.",
        f"{faster} results beat no tunnel, IPIP by {at['ipip', 88] / at['none', 88]:.1f} times at 88 B. Something else "
        "must have differed between the runs, so this study cannot say what a tunnel costs against none.",
    ]


def of_forwarding(stored: list[Stored]) -> list[str]:
    def of(datapath: str, size: int) -> list[Stored]:
        tunnelled = (
            each for each in stored if each.result.tunnel != "none" and each.result.payload_bytes == size
        )
        return [each for each in tunnelled if each.result.conditions["datapath"] == datapath]

    def best_pps(datapath: str) -> float:
        return max(each.result.packet_rate_pps or 0 for each in of(datapath, 76))

    def openvpn(cipher: str, digest: str) -> str:
        wanted = {"cipher": cipher, "digest": digest}.items()
        own = [each for each in of("userspace", 1448) if each.result.tunnel == "openvpn"]
        return _rates(each.rate_bps or 0 for each in own if wanted <= each.result.options.items())

    gap = max(abs(implied_packet_rate_pps(each) / (each.result.packet_rate_pps or 1) - 1) for each in stored)
    return [
        f"With large segments, tunnels in the kernel carry "
        f"{_rates(each.rate_bps or 0 for each in of('kernel', 1448))}, "
        f"where GRE and IPIP are held back by the port. Those in userspace carry "
        f"{_rates(each.rate_bps or 0 for each in of('userspace', 1448))}.",
        f"With small segments the CPU is always the limit: at best {best_pps('kernel'):,.0f} packets/s through a "
        f"kernel tunnel, and {best_pps('userspace'):,.0f} through one in userspace.",
        f"OpenVPN carries {openvpn('bf-cbc', 'sha1')} with Blowfish and SHA-1, "
        f"and {openvpn('none', 'none')} with neither.",
        f"The printed packet rates agree with throughput ÷ (8 \u00d7 payload) to within {100 * gap:.1f}%.",
    ]


def implied_packet_rate_pps(stored: Stored) -> float:
    return 1 / Sample(stored.result.payload_bytes or 0, stored.rate_bps or 0).packet_s


def levels_of(result: Result) -> tuple[str, ...]:
    return tuple(str((result.conditions | result.options).get(factor.name)) for factor in FACTORS)


def factorial_sections(stored: list[Stored]) -> list[Section]:
    """Of the WRT54GL's design."""
    results = [each.result for each in stored]
    responses = [
        ("Throughput", "Mbit/s", [each.rate_bps and each.rate_bps / 1e6 for each in stored]),
        ("Idle round trip", "ms", [each.conditions.get("idle_rtt_ms") for each in results]),
        ("Jitter", "ms", [each.jitter_ms for each in results]),
    ]
    sections = []
    for title, unit, values in responses:
        observations = [
            Observation(levels_of(each), value)
            for each, value in zip(results, values, strict=True)
            if value is not None
        ]
        try:
            sections.append(Section(title, unit, analyse(FACTORS, observations)))
        except UserError as error:
            sections.append(Section(title, unit, None, str(error)))
    return sections


def of_factors(stored: list[Stored]) -> list[str]:
    sentences = []
    for section in factorial_sections(stored)[:2]:
        if analysis := section.analysis:
            first, *others = analysis.effects[:3]
            factor = next(each for each in analysis.factors if each.name == first.factors[0])
            rest = " and ".join(f"{' with '.join(each.factors)} ({each.percent:.2f}%)" for each in others)
            sentences.append(
                f"{section.title} depends most on the {factor.name}, which explains {first.percent:.2f}% of its "
                f"variation: from {factor.low} to {factor.high} it {'rises' if first.effect > 0 else 'falls'} by "
                f"{abs(2 * first.effect):.2f} {section.unit}, around a mean of {analysis.mean:.2f} {section.unit}. "
                f"Next come {rest}."
            )
    jitters = [each.result.jitter_ms or 0 for each in stored]
    return [
        *sentences,
        "The paper gives smaller shares for the round trip: 66%, 3% and 3%. That fits some 23% going to error between "
        "its replications, which it does not print.",
        f"Jitter hardly moves: {min(jitters):.1f} to {max(jitters):.1f} ms.",
    ]


def of_ciphers(stored: list[Stored]) -> list[str]:
    shares = [
        f"{100 * (each.rate_bps or 0) / (each.result.cipher_speed_bps or 1):.0f}% with {each.series.split(', ')[-1]}"
        for each in stored
    ]
    return [
        f"No cipher could fill the gigabit link even alone: OpenSSL managed about "
        f"{_rates(each.result.cipher_speed_bps or 0 for each in stored)}.",
        f"Of its cipher's speed, OpenVPN delivered about {', '.join(shares)}. "
        "So with AES, most of the time went elsewhere.",
    ]


def of_overlays(stored: list[Stored]) -> list[str]:
    def best(tunnel: str) -> float:
        return max(each.rate_bps or 0 for each in stored if each.result.tunnel == tunnel)

    def with_caveat(code: str) -> list[float]:
        return [
            each.result.throughput_bps or 0
            for each in stored
            if code in [one["code"] for one in each.result.caveats]
        ]

    return [
        f"Once set up well, GRETAP, VXLAN and GENEVE are alike, at {_rates(map(best, ('gretap', 'vxlan', 'geneve')))}. "
        f"GRE over IPsec reaches {format_rate(best('gre-ipsec'))}.",
        f"On a link with an MTU of 1500, GRETAP fell into a black hole: {_rates(with_caveat('black-hole'))}.",
        f"With segmentation offload on, both GRE tunnels crawled at {_rates(with_caveat('offload-fault'))}. "
        f"Turning it off took GRETAP to {format_rate(best('gretap'))}.",
    ]


def _range(values: Iterable[float], word: Callable[[float], str]) -> str:
    ordered = sorted(values)
    return word(ordered[0]) if word(ordered[0]) == word(ordered[-1]) else span(ordered[0], ordered[-1], word)


def _rates(rates_bps: Iterable[float]) -> str:
    return _range(rates_bps, format_rate)
