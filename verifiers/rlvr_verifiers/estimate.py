"""A 50-digit estimate of an arithmetic expression. It only ever says no: equality is math-verify's to decide.

Most wrong answers, and towers such as 9^9^9^9, end here, in microseconds and without a worker.
"""

import math
import re
from decimal import Context, Decimal, Overflow, Underflow, localcontext

from rlvr_verifiers import limits

_CONTEXT = Context(prec=50, Emax=limits.DIGITS, Emin=-limits.DIGITS, traps=[Overflow, Underflow])
_PI = Decimal("3.1415926535897932384626433832795028841971693993751")
_CONSTANTS = {r"\pi": _PI, "e": Decimal(1).exp(_CONTEXT)}
_UNKNOWN = Decimal("NaN")  # variables, functions, and anything that lost its digits; it spreads by itself
_TOKEN = re.compile(r"[0-9]+|\\[a-zA-Z]+|\S")
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_ENDS = {"", "+", "-", *_CLOSERS.values()}


class TooLarge(ArithmeticError):
    pass


def estimate(latex: str) -> Decimal:
    """The value of exact LaTeX, or NaN if it is unknown. Raises TooLarge past the limit on digits."""
    parser = _Parser(latex)
    try:
        with localcontext(_CONTEXT):
            value = parser.sum()
    except (Overflow, Underflow):
        raise TooLarge from None
    except SyntaxError:
        return _UNKNOWN
    return value if value.is_finite() and not parser.peek() else _UNKNOWN


def clearly_differ(a: Decimal, b: Decimal, tolerance: float) -> bool:
    with localcontext(Context(Emax=limits.DIGITS + 1, Emin=-limits.DIGITS, traps=[])):
        return abs(a - b) > max(abs(a), abs(b)) * (Decimal("1e-18") + Decimal(tolerance))  # False for NaN


class _Parser:
    def __init__(self, latex: str) -> None:
        self.tokens = _TOKEN.findall(latex)[::-1]

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self, *wanted: str) -> str:
        return self.tokens.pop() if self.peek() in wanted else ""

    def sum(self) -> Decimal:
        value = self.product()
        while self.peek() in ("+", "-"):
            term = self.product()
            total = value + term
            value = _UNKNOWN if abs(total) < abs(term) * Decimal("1e-15") else total
        return value

    def product(self) -> Decimal:
        value = self.signed()
        while self.peek() not in _ENDS:
            if self.take("/"):
                value /= self.signed()
                if self.peek() not in (*_ENDS, "/", r"\cdot"):
                    value = _UNKNOWN  # 1/2\pi has two readings
            else:
                self.take(r"\cdot")
                value *= self.signed()
        return value

    def signed(self) -> Decimal:
        if sign := self.take("+", "-"):
            return -self.signed() if sign == "-" else self.signed()
        return self.power()

    def power(self) -> Decimal:
        value = self.atom()
        while operator := self.take("!", "^"):
            if operator == "!":
                value = _UNKNOWN if self.take("!") else _factorial(value)
            else:
                exponent = self.atom()
                exponent = exponent ** self.power() if self.take("^") else exponent
                value = value**exponent
        return value

    def atom(self) -> Decimal:
        if self.peek() in _ENDS:
            raise SyntaxError
        token = self.tokens.pop()
        if token in _CLOSERS:
            value = self.sum()
            if not self.take(_CLOSERS[token]):
                raise SyntaxError
            return value
        if token == r"\frac":
            return self.atom() / self.atom()
        if token == r"\sqrt":
            degree = self.atom() if self.peek() == "[" else 2
            radicand = self.atom()
            return radicand.sqrt() if degree == 2 else radicand ** (1 / Decimal(degree))
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        return +Decimal(token) if token[0] in "0123456789" else _UNKNOWN


def _factorial(n: Decimal) -> Decimal:
    if not n.is_finite() or n < 0 or n != n.to_integral_value():
        return _UNKNOWN
    if n <= 1000:
        return +Decimal(math.factorial(int(n)))
    # Stirling's series, good to 36 digits from here on.
    series = 1 / (12 * n) - 1 / (360 * n**3) + 1 / (1260 * n**5) - 1 / (1680 * n**7) + 1 / (1188 * n**9)
    return (n * n.ln() - n + (2 * _PI * n).ln() / 2 + series).exp()
