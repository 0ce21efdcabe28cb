import argparse
import json
from pathlib import Path

from tests.support.render_slack import DESKTOP, PHONE, render

parser = argparse.ArgumentParser(
    "python -m tests.support.render_slack", description="Draw Block Kit to a PNG."
)
parser.add_argument("file", type=Path, help="JSON: a message, modal or Home view, or a list of them")
parser.add_argument("out", type=Path, help="the PNG to write")
parser.add_argument("--width", type=int, default=PHONE, help=f"{PHONE} is a phone, {DESKTOP} a desktop")
args = parser.parse_args()
try:
    payloads = json.loads(args.file.read_bytes())
    payloads = payloads if isinstance(payloads, list) else [payloads]
    bare_blocks = any(
        isinstance(p, dict) and p.get("type") not in (None, "message", "modal", "home") for p in payloads
    )
    render([payloads] if bare_blocks else payloads, args.out, args.width)
except (OSError, ValueError) as error:
    parser.error(f"{args.file}: {error}")
