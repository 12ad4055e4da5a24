"""Rewrites the many spellings of an answer into one, without changing its value.

Words end up as ⟦word⟧, whether or not they were in `\\text`, so that none is taken for a product of letters.
"""

import re
import unicodedata
from functools import lru_cache
from string import ascii_lowercase

from rlvr_verifiers.units import UNITS

# Decoration. Not the crosses, signs and circled digits in the same blocks, which mean something.
EMOJI = (
    r"(?![❌❎✖✗✘🚫❶-➗])"
    r"[∎\u231a\u23e9-\u23fa\u2600-\u27bf\u2b00-\u2bff\U0001f1e6-\U0001f1ff\U0001f300-\U0001faff]"
)
_SYMBOLS = (
    "πpi ∞infty ±pm ∓mp ≤le ≥ge ≠ne ≈approx ∪cup ∩cap ∈in ∅emptyset …ldots "
    "αalpha βbeta γgamma δdelta θtheta λlambda φphi ωomega"
)
_CHARACTERS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("×·⋅∙∗", r"\cdot ")
    | dict.fromkeys("⟦⟧\u200b\ufe0f", "")
    | {"÷": "/", "⁄": "/", "~": " ", "º": "°", "⟨": "(", "⟩": ")", "’": "'"}
    | {symbol[0]: f"\\{symbol[1:]} " for symbol in _SYMBOLS.split()}
    | {"ℝ": r"\mathbb{R}", "√": " sqrt", "∛": r"\sqrt[3]", "′": "'", "∀": r"\forall ", "∠": r"\angle "}
    | {"、": ",", "。": ".", "\u00c5": " angstrom", "\u212b": " angstrom", "℃": "°C"}
)
_COMMANDS = {
    f"\\{name}": replacement
    for names, replacement in {
        "left right big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr": "",
        "displaystyle textstyle ! ( ) [ ] bf rm": "",
        ", ; : quad qquad enspace thinspace": " ",
        "dfrac tfrac cfrac": r"\frac",
        "dbinom tbinom": r"\binom",
        "times ast": r"\cdot",
        "leq leqslant": r"\le",
        "geq geqslant": r"\ge",
        "dots cdots": r"\ldots",
        "neq": r"\ne",
        "lt": "<",
        "gt": ">",
        "div": "/",
        "colon": ":",
        "%": "%",
        "degree textdegree": "°",
        "langle": "(",
        "rangle": ")",
        "lbrace": r"\{",
        "rbrace": r"\}",
        "lvert rvert vert mid": "|",
        "varnothing emptyset": r"\{\}",
        "lor vee": " or ",
        "land wedge": " and ",
        "textdollar": r"\$",
        "euro": "€",
        "pounds": "£",
        "Omega": " ohm",
        "AA": " angstrom",
        "prime": "'",
    }.items()
    for name in names.split()
} | {"\\ ": " "}
_ALREADY_PLAIN = re.compile(r"-?(?:\d+(?:\.\d+)?|\\frac\{\d+\}\{\d+\})", re.ASCII)
_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}"
_STYLE = re.compile(
    rf"\\(?:mathbf|mathit|mathsf|boldsymbol|bm|underline|boxed|fbox|(?:text)?color\{{\w+\}}) ?{_GROUP}"
)
_TEXT = re.compile(rf"\\(?:text(?:bf|it|rm|sf|tt|normal|up)?|mathrm|mbox|hbox|emph) ?{_GROUP}")
_OPERATOR = re.compile(r"\\operatorname ?\{ ?([a-zA-Z]+) ?\}")
# Between vectors, sets and matrices a cross is not a dot.
_CROSS = re.compile(
    r"(?:\\times|×)(?= ?\(?\\(?:vec|overrightarrow|mathbf ?\{ ?[a-zA-Z]|boldsymbol|hat|mathbb))"
)
_COUNTED = re.compile(r"(?<=\d )\((?=.*(?:[a-z]{3}|[A-Z]{2})|[mgl]\))[A-Za-z .'-]+\)$")  # 14 (hot dogs)
_CHINESE = re.compile(r"(或者?)|([和与及])|(?:(?![或和与及])[\u4e00-\u9fff])+")
_LETTERS = re.compile(
    r"⟦[^⟧]*⟧|\\(?:begin|end|mathbb)\{\w+\}|\\[a-zA-Z]+|[ap]\.m\b\.?|(?P<run>[^\W\d_]+)", re.I
)
_NAMED = re.compile(r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt|pi")
_SHORT_WORDS = {"or", "no", "is", "of", "in", "to", "at", "am", "pm", "sq", "not", "per", "for", "all", "any"}
_HYPHENED = re.compile(r"[a-z]{3}-")
_GLUED_UNITS = {"mm", "cm", "km", "kg", "ml", "ft", "hr", "am", "pm", "hz", "kj", "kw", "ev"}
_ARGUMENT = r"\s*(\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}|\\[a-zA-Z]+|\w)"
_FRACTION = re.compile(rf"\\(frac|binom){_ARGUMENT}{_ARGUMENT}")
_PARENTHESES = r"\(((?:[^()]|\([^()]*+\))*+)\)"
_REWRITES = [
    (needed, re.compile(pattern), replacement)
    for needed, pattern, replacement in [
        ("\\circ", r"\^ ?(?:\{ ?\\circ ?\}|\\circ)", "°"),
        ("^", r"\^\{?°\}?|(?<=\d)\^(?:o\b|\{o\})", "°"),
        ("'", r"\^\{ ?('[' ]*)\}|\^(')", lambda primes: "'" * primes[0].count("'")),
        ("⟦per⟧", r"⟦per⟧ ⟦cent⟧", "%"),
        ("⟦ohm⟧", r"⟦k⟧ ⟦ohm⟧", "⟦kilohm⟧"),
        ("\\mathring", r"\\mathring ?\{⟦?A⟧?\}", " ⟦angstrom⟧"),
        ("\\mu", r"\\mu ?⟦(\w)⟧", r"⟦μ\1⟧"),
        ("^", r"\^\{? ?(⟦(?:st|nd|rd|th)⟧) ?\}?", r"\1"),
        ("\\sqrt", rf"\\sqrt ?{_PARENTHESES}", r"\\sqrt{\1}"),
        ("\\sqrt", r"\\sqrt(\[\w+\])? ?(\d+(?:\.\d+)?|\\pi|[a-zA-Z])", r"\\sqrt\1{\2}"),
        ("^", rf"\^ ?{_PARENTHESES}", r"^{\1}"),
        ("^", r"\^ ?(-?\d+(?:\.\d+)?|[a-zA-Z])", r"^{\1}"),
        ("_", r"_ ?(\d+|[a-zA-Z])", r"_{\1}"),
        ("base", r"^(\w+) \(?(?:⟦in⟧ )?⟦base⟧ (\d+)\)?$", r"\1_{\2}"),
        (")_", r"^\((\w+)\)_", r"\1_"),
        ("\\\\[", r"\\\\\[[\d.]+ ?⟦?\w\w⟧?\]", r"\\\\"),
        ("^{T}", r"^(\([^()]*,[^()]*\))\^\{T\}$", r"\1"),  # a tuple is a column already
        ("choose", r"\{([^{}]+)\\choose([^{}]+)\}", r"\\binom{\1}{\2}"),
        ("{}", r"(?<![\\\w}])\{\}", ""),
        (" ", r"(?<![\d.])(\d{1,3})((?: \d{3})+)(?![\d/])", lambda digits: digits[0].replace(" ", "")),
    ]
]


@lru_cache(maxsize=4096)
def normalise(latex: str) -> str:
    if _ALREADY_PLAIN.fullmatch(latex):
        return latex
    text = _ascii(_CROSS.sub(r"\\cross ", latex)).strip()
    text = _OPERATOR.sub(
        r"\\\1 ", re.sub(r"(?<=[$)]),(?=\$|\\\()|(?<=\d),(?=\$)|(?<=\d\$),", ", ", text)
    )  # $2$,$375$
    text = re.sub(r"(?<=\d)(?:\{,\}|,\\! ?|\\,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"(?<=\d)\{,\}(?=\d)", ".", text).replace("{,}", ",")
    text = text.replace("^*", "^{*}")  # not Markdown's star
    text = re.sub(r"(?<=[\w)])\*\*(?=[\d(])", "^", text).replace("**", "").replace("`", "").strip("*_ ")
    text = text.replace("*", r"\cdot ").replace("...", r"\ldots").replace("+/-", r"\pm ")
    text = text.replace("<=", r"\le ").replace(">=", r"\ge ").replace("\\left.", "").replace("\\right.", "")
    if len(re.findall(r"(?<!\\)\$", text)) == 1:
        text = re.sub(r"(?<!\\)\$(?=\d)", r"\\$", text)  # a lone dollar sign is money
    text = re.sub(r"\\(?:[a-zA-Z]+|.)|\$", _command, " ".join(text.split()))
    for _ in range(3):
        text = _TEXT.sub(lambda group: _words(group[1], prose=True), _STYLE.sub(r" \1", text))
    text = _COUNTED.sub(lambda noun: _words(noun[0], prose=True), text)
    text = " ".join(_words(text, prose=False).split())
    for needed, pattern, replacement in _REWRITES:
        if needed in text:
            text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return _brace_fractions(text).strip().rstrip(".,; ")


def squashed(text: str) -> str:
    """Without spaces and word marks. A space between digits stays: 5 2/3 is not 52/3."""
    return re.sub(r"(?<!\d) | (?!\d)|[⟦⟧]", "", text)


def _ascii(text: str) -> str:
    if not text.isascii():
        text = re.sub(r"[⁰¹²³⁴-⁹⁺⁻]+", lambda run: f"^{{{unicodedata.normalize('NFKC', run[0])}}}", text)
        text = re.sub(EMOJI, " ", text)
        text = re.sub(r"[₀-₉]+", lambda run: f"_{{{run[0]}}}", text)
        text = re.sub(r"[¼-¾⅐-⅞]", _vulgar_fraction, text)
        text = unicodedata.normalize("NFKC", text.translate(_CHARACTERS))
        return _CHINESE.sub(_chinese_word, text.translate(_CHARACTERS))
    return text.replace("~", " ")


def _chinese_word(run: re.Match[str]) -> str:
    return " or " if run[1] else " and " if run[2] else rf"\text{{ {run[0]} }}"


def _vulgar_fraction(character: re.Match[str]) -> str:
    numerator, denominator = unicodedata.normalize("NFKC", character[0]).split("⁄")
    return f"\\frac{{{numerator}}}{{{denominator}}}"


def _command(command: re.Match[str]) -> str:
    if command[0] == "$":
        return ""
    replacement = _COMMANDS.get(command[0], command[0])
    return replacement or " " * command[0][-1].isalpha()


def _words(text: str, prose: bool) -> str:
    def mark(token: re.Match[str]) -> str:
        run, start = token["run"], token.start()
        if not run:
            return f"⟦{token[0][0].lower()}m⟧" if token[0][1:2] == "." else token[0]
        if _NAMED.fullmatch(run) and not (run.endswith("sec") and not text[token.end() :].strip(" .")):
            return f"\\{run} "
        if run.lower() in ("inf", "infinity"):
            return r"\infty "
        if prose:
            return run if run in ("e", "i") else f"⟦{run}⟧"
        spaced = start == 0 or text[start - 1] in " (" or _HYPHENED.fullmatch(text, max(0, start - 4), start)
        # Without a space, 2mg is a product, while 2cm and 4:30pm have units.
        known = run.lower() in UNITS and (
            len(run) > 2 or (len(run) == 2 and (spaced or run.lower() in _GLUED_UNITS))
        )
        return f"⟦{run}⟧" if known or (spaced and (_is_wordlike(run) or run.lower() in _SHORT_WORDS)) else run

    return _LETTERS.sub(mark, text)


def _is_wordlike(run: str) -> bool:
    """Words have vowels. A product has no letter twice, and is in order or made of the usual unknowns."""
    if len(run) < 3 or not re.search("[aeiouy]", run, re.I):
        return False
    ordered = run in ascii_lowercase or (len(run) == 3 and list(run) == sorted(run))
    return len(set(run)) < len(run) or not (ordered or set(run) <= set("abcxyz"))


def _brace_fractions(text: str) -> str:
    def braced(fraction: re.Match[str]) -> str:
        parts = [part[1:-1] if part[0] == "{" else part for part in fraction.group(2, 3)]
        return f"\\{fraction[1]}" + "".join(f"{{{_brace_fractions(part).strip()}}}" for part in parts)

    return _FRACTION.sub(braced, text)
