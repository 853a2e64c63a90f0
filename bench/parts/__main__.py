"""Runs the parts that are named, or all."""

import sys
from collections.abc import Callable

from . import features, fleet, julia, scaling, serving, swift

PARTS: dict[str, Callable[[], None]] = {
    "core": julia.core,
    "corpus": julia.corpus,
    "sample": julia.sample,
    "batch": julia.batch,
    "startup": julia.startup,
    "telemetry": julia.telemetry,
    "rates": serving.rates,
    "overload": serving.overload,
    "fleet": fleet.under_faults,
    "scaling": scaling.sizes,
    "edits": scaling.edits,
    "features": features.interfaces,
    "swift": swift.beside_sil_opt,
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"there is no part {unknown.pop()}; there are {', '.join(PARTS)}")
for name in sys.argv[1:] or PARTS:
    print(f"== {name}", flush=True)
    PARTS[name]()
