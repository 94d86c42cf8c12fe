"""Reading a review report's data without a browser."""

import json
import re
from pathlib import Path


def first_page(path):
    text = Path(path).read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def part(path, name):
    page = first_page(path)
    script = Path(path).parent / page["folder"] / f"{page['token']}-{name}.js"
    return json.loads(script.read_text().partition(",")[2].removesuffix(")\n"))


def cards(path):
    """Every card, with the ``views`` of its picture if it has one."""
    found, details = part(path, "lesions"), first_page(path)["details"]
    for pack in {card["pack"] for card in found if "pack" in card}:
        details |= part(path, f"pictures-{pack}")
    return [card | details.get(str(card["rank"]), {}) for card in found]
