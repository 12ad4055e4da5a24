"""Separates a quantity from its unit, and tells whether two units can be the same."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from rlvr_verifiers.numerals import plain_number

# One unit between commas: its name here, then its other spellings.
_SPELLINGS = (
    "mm millimeter millimetre 毫米, cm centimeter centimetre 厘米, dm decimeter 分米, m meter metre 米, km "
    "kilometer kilometre 千米 公里, nm nanometer, angstrom, in inch inches, ft foot feet, yd yard, mi mile, "
    "acre, ha hectare, mg milligram, g gram 克, kg kilogram 千克 公斤, lb lbs pound, oz ounce, ton tonne 吨, "
    "ml milliliter millilitre 毫升, l liter litre 升, gal gallon, qt quart, pint, cup, ms millisecond, s sec "
    "secs second 秒, min mins minute 分钟, h hr hrs hour 小时, day 天, week, month, yr year, deg degree 度, "
    "rad radian, celsius c, fahrenheit f, kelvin k, dollar usd, cent, euro eur, yen, rupee rs, percent pct, "
    "j joule, kj kilojoule, w watt, kw kilowatt, n newton, v volt, ohm, hz hertz, mol mole, ev, am, pm, mph, "
    "kph kmh"
)
UNITS = {
    spelling: spellings.split()[0]
    for spellings in _SPELLINGS.split(",")
    for name in spellings.split()
    for spelling in ((name, f"{name}s") if len(name) > 2 else (name,))
}
_SIGNS = {
    "°": "degree",
    "%": "percent",
    "\\$": "dollar",
    "€": "euro",
    "£": "pound",
    "¥": "yen",
    "₹": "rupee",
    "¢": "cent",
}
_CHINESE_UNIT = re.compile(r"⟦([万亿]?)(平方|立方|)([\u4e00-\u9fff]*)⟧")
_SPEEDS = {"mph": "mi", "kph": "km"}
_POWERS = {"square": 2, "sq": 2, "cubic": 3, "cu": 3, "平方": 2, "立方": 3}
_POWERS_AFTER = {"squared": 2, "cubed": 3}
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "万": 10**4,
    "lakh": 10**5,
    "million": 10**6,
    "crore": 10**7,
    "亿": 10**8,
    "billion": 10**9,
    "trillion": 10**12,
}
# Words that change, bound or take back the number before them, so they are no unit.
_NOT_UNITS = re.compile(
    r"or|and|not|no|nor|than|more|less|fewer|greater|least|most|above|below|over|under|plus|minus|divided|root"
    r"|power|factorial|mod|modulo|remainder|base|binary|octal|hex\w*|negative|half|halves|repeating|recurring"
    r"|(?:third|fourth|quarter|fifth|sixth|seventh|eighth|ninth|tenth|hundredth|thousandth)s?|twice|doubled?|halved"
    r"|is|was|isn|wrong|incorrect|maybe|perhaps|possibly|if|unless|except|but|either|otherwise|between|out|up"
    r"|when|assuming|without|[xyz]{2,3}|d[xyzt]|ab[cd]*"
    r"|的.*|.*(?:[不非错多半倍余左至百十负]|千(?![瓦帕焦卡伏])|以[上下内]|分之|次方|阶乘).*"
    r"|multiplied|onwards?|upwards|false|impossible|mil|bn|(?:eleven|twelf|\w+teen|\w+tie)ths?"
    r"|one|two|three|four|five|six|seven|eight|nine|ten|squared|cubed|(?:" + "|".join(_SCALES) + ")s?"
)
# A variable, unless a noun follows: 2 theta, but 2 alpha particles.
_GREEK = re.compile(r"alpha|beta|gamma|delta|epsilon|(?:z|th)?eta|kappa|lambda|rho|sigma|tau|phi|chi|omega")
_TOKEN = re.compile(
    r"(?:⟦(?P<word>[^⟧]+)⟧|(?P<sign>[°%€£¥₹¢/]|\\\$)|(?P<letter>[a-zA-Z])\b)(?:\^\{(?P<power>-?\d)\})?"
)
# Any other letter is a variable, even in upright type.
_UNIT_LETTERS = set("mgshlLtdpcuACFGHJKMNSTVW")
# Words that would change the number, in places where they do not: 26 fifth graders, 5 more eggs, 3 in a box.
_HARMLESS = re.compile(
    r"⟦\w+(?:th|rd)⟧[ -](?=⟦(?:grade|place|class|floor|year))|(?<=\d )⟦(?:more|fewer)⟧ (?=⟦)"
    r"|(?<=⟦left⟧) ⟦over⟧|(?<=⟧ )⟦a⟧ (?=⟦)"
)
_FRACTION = re.compile(r"\\frac\{(⟦(?:[^{}]|\{[^{}]*\})*)\}\{(⟦(?:[^{}]|\{[^{}]*\})*)\}$")
_SOLAR = re.compile(r" ?⟦?([MLR])⟧?_\{? ?(?:\\odot|⟦[Ss]un⟧) ?\}?$")
_MEGA = re.compile(r"^M(?=[WJVNgm]$|Hz|eV|Pa)")  # the one prefix that lower case would change
_BETWEEN = re.compile(r"(?:[ .()-]|\\cdot)*")
_START = r"(?:\( ?)?⟦|[°%€£¥¢]|\\\$|(?<= )m/s\b"
# Outside `\text`, one letter can be a unit after a number and a space: `5 m`, but not `5m`, `5 x` or `5 m n`.
_BARE_LETTER = r"(?:(?<=[\d}] )|(?<=\\pi ))[mgshLJNVWK](?=(?:\^\{[23]\})?(?:$| ?/ ?(?:⟦|[smhKL]\b)| \(?⟦))"
_STARTS = {False: re.compile(_START), True: re.compile(f"{_START}|{_BARE_LETTER}")}
_WHOLE_VALUE = re.compile(r"[^⟦]*(?:[\w})\]!|]|\d\.)")
_CURRENCY = re.compile(r"([-+]? ?)(\\\$|[€£¥₹]|⟦(?:USD|EUR|Rs)⟧)\.? ?")


class Unit(NamedTuple):
    known: frozenset[tuple[str, int]] = frozenset()  # name and power
    nouns: frozenset[str] = frozenset()

    @property
    def percent(self) -> bool:
        return ("percent", 1) in self.known

    def agrees_with(self, other: "Unit") -> bool:
        """A unit on one side only is ignored, and so are extra words: `7 distinct integers`, `7 integers`."""
        if self.known and other.known:
            return self.known == other.known and self._nouns_agree(other)
        if self.known or other.known:
            return (other if self.known else self).nouns <= (self if self.known else other).nouns
        return self._nouns_agree(other)

    def _nouns_agree(self, other: "Unit") -> bool:
        return self.nouns <= other.nouns or other.nouns <= self.nouns


def split_unit(text: str, bare_letter: bool = False) -> tuple[str, int, Unit]:
    """The value, a factor such as `million`, and the unit. With `bare_letter`, `5 m` has a unit."""
    currency = ""
    if money := _CURRENCY.match(text):
        currency, text = money[2], money[1] + text[money.end() :]
    spelled = _spelled_out(text)
    for start in islice(_STARTS[bare_letter].finditer(spelled, 1), 4):
        value = spelled[: start.start()].strip()
        if start[0] == "°" and re.search(r"\\(?:sin|cos|tan|cot|sec|csc)", value):
            break  # in sin 30°, the sign is part of the value
        if start[0].isalpha() and has_variables(value):
            continue  # \pi r^2 h
        if _WHOLE_VALUE.fullmatch(value) and (parsed := _read(spelled[start.start() :] + currency)):
            return value, *parsed
    return text, *(_read(currency) or (1, Unit()))


def has_variables(value: str) -> bool:
    return plain_number(value) is None and bool(re.search("[a-zA-Z]", re.sub(r"\\[a-zA-Z]+", "", value)))


def _spelled_out(text: str) -> str:
    """Rarer ways to write a unit, as a row of words."""
    if "_" in text and not has_variables(_SOLAR.sub("", text)):
        text = _SOLAR.sub(r" ⟦solar\1⟧", text)
    if "⟦" not in text:
        return text
    text = _HARMLESS.sub("", _FRACTION.sub(r" \1/\2", text))
    return _CHINESE_UNIT.sub(_in_parts, text)


def _in_parts(word: re.Match[str]) -> str:
    scale, power, name = word.groups()
    if power and not name:
        return "⟦squared⟧"
    return " ".join(f"⟦{part}⟧" for part in (scale, power, name) if part)


def _read(text: str) -> tuple[int, Unit] | None:
    known: Counter[str] = Counter()
    nouns: set[str] = set()
    scale, sign, next_power, last, position = 1, 1, 1, "", 0
    while (position := _BETWEEN.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        token = _TOKEN.match(text, position)
        if token is None:
            return None
        position = token.end()
        word = token["word"] or token["letter"] or _SIGNS.get(token["sign"], "per")
        if re.fullmatch("[a-zA-Z]", word) and word not in _UNIT_LETTERS and not known:
            return None
        if token["letter"] and sign > 0 and last not in ("", "deg") and position == len(text):
            return None  # 2 mg h
        if position == len(text) and _GREEK.fullmatch(word):
            return None
        word = _MEGA.sub("mega", word).lower()
        power = sign * next_power * int(token["power"] or 1)
        if word in _SCALES and not (known or nouns):
            scale *= _SCALES[word]
        elif word == "per":
            sign = -1
        elif word in _POWERS:
            next_power = _POWERS[word]
        elif word in _POWERS_AFTER and last:
            known[last] *= _POWERS_AFTER[word]
        elif word in UNITS and not (word == "in" and text[position:].startswith(" ⟦")):
            last, next_power = UNITS[word], 1
            if token["sign"] and last in known:  # $5 dollars
                continue
            known[_SPEEDS.get(last, last)] += power
            known["h"] -= last in _SPEEDS
        elif _NOT_UNITS.fullmatch(word) or (len(word) == 1 and (token["letter"] or word in "xyz")):
            return None
        elif word not in ("unit", "units", "in", "total", "th", "st", "nd", "rd"):
            nouns.add(re.sub(r"(?:ie|e)?s$|[ey]$", "", word))
        else:
            last = "unit"
    if known["deg"]:  # so that 20° agrees with 20°C, and 20°C does not with 20°F
        nouns |= {name for name in ("celsius", "fahrenheit") if known.pop(name, 0)}
    return scale, Unit(frozenset(item for item in known.items() if item[1]), frozenset(nouns))
