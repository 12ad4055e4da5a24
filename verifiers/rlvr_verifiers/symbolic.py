"""The worker program: math-verify, in a fresh fork for each question, under limits that the kernel enforces.

A signal handler cannot stop a long multiplication in C, nor run outside the main thread. A fork can be
killed at any point, costs milliseconds once SymPy is loaded, and carries nothing into the next verdict.
"""

import contextlib
import gc
import json
import logging
import os
import re
import resource
import signal
import sys
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from math_verify import verify
from sympy.logic.boolalg import Boolean

from rlvr_verifiers import limits
from rlvr_verifiers.verdict import Reason

_OUTCOMES = (Reason.EQUAL, Reason.DIFFERENT, Reason.UNREADABLE, Reason.SIZE_LIMIT)  # by exit status
# The parser sees mathematics and nothing else: no quotes, no free text, no names of its own variables.
_MATHEMATICS = re.compile(r"[A-Za-z0-9 \\{}()\[\]^_+\-/=<>!|,&]+")
# The parser takes any other command for a variable or for a near relative: \in for =, \pmod for \pm od.
_KNOWN = re.compile(
    r"frac|binom|sqrt|cdot|pi|infty|(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|[lr](?:floor|ceil)|max|min"
    r"|gcd|lcm|sum|prod|int|lim|to|[lgn]e|cup|cap|setminus|mathbb|begin|end|vec|hat|bar|dot|ddot|tilde|overline"
    r"|overrightarrow|angle|hbar|ell|(?:var)?(?i:alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda"
    r"|mu|nu|xi|rho|sigma|tau|upsilon|phi|chi|psi|omega)"
)
_INSIDE = r"(?:[^{}]|\{[^{}]*\})"
# What the parser would evaluate as if every letter were a constant: dz/dt to 0, gcd(a, b) to 1.
_OPAQUE = re.compile(
    rf"\\frac\{{(?:d|\\partial)(?:\^\{{\w\}})? ?[a-zA-Z\\]{_INSIDE}*\}}\{{(?:d|\\partial){_INSIDE}+\}}"
    r"|(?<![a-zA-Z])d ?[a-zA-Z] ?/ ?d ?[a-zA-Z]|\\(?:gcd|lcm) ?\([^()]*[a-zA-Z][^()]*\)"
    r"|(?<![a-zA-Z])[a-zA-Z]'+|[fgh]\^\{-1\}(?= ?\()|[a-zA-Z]_\{\\odot\}"
)
_OPERATORS = (sympy.Derivative, sympy.Integral, sympy.Sum, sympy.Product, sympy.Limit)
_WARM_UP = [
    (r"(x+3)^{2}-\frac{a}{5}", r"x^{2}+6x+9-(\frac{1}{5})a"),
    (r"\frac{\sqrt{3}}{3}+2\pi i", r"\frac{1}{\sqrt{3}}+2\cdot i\pi"),
    (r"\sin 2x+\ln(4)", r"2\sin(x)\cos x+\log_{e} 4"),
    (r"y=2x+5", r"4x-2y=-10"),
]


class _Parser(_Latex2Sympy):
    def convert_postfix_list(self, arr: list[Any], i: int = 0) -> Any:
        """Adjacent factors multiply. The library adds whole numbers, as if 2(3) were a mixed number."""
        factors = [self.convert_postfix(factor) for factor in arr[i:]]
        result = factors.pop()
        for factor in reversed(factors):
            matrices = factor.is_Matrix or result.is_Matrix
            result = (self.mat_mul_flat if matrices else self.mul_flat)(factor, result)
        return result


def _parse(latex: str) -> Any:
    latex = _OPAQUE.sub(_as_a_symbol, latex).replace("^{T}", r"^{1\cdot T}")  # not a transpose to drop
    if not _MATHEMATICS.fullmatch(latex) or re.search(r"!!|\d \d|\d_|\\mathbb(?! ?\{R\})", latex):
        raise ValueError(latex)
    if not all(map(_KNOWN.fullmatch, re.findall(r"\\([a-zA-Z]+)", latex.replace("\\\\", " ")))):
        raise ValueError(latex)
    value = _Parser(is_real=True, config=ConversionConfig(lowercase_symbols=False)).parse(latex)
    if any(map(_hides_its_variable, value.atoms(*_OPERATORS))):
        raise ValueError(latex)
    value = value.xreplace({sympy.I: sympy.Symbol("I", real=True)})
    if not value.has(sympy.Sum, sympy.Product):
        value = value.xreplace({sympy.Symbol("i", real=True): sympy.I})
    if isinstance(value, sympy.Expr | sympy.MatrixBase):
        value = value.replace(_is_odd_root_of_negative, lambda root: -((-root.base) ** root.exp)).doit()
    # Any two false statements would be equal, and any two true ones.
    if value.has(sympy.zoo, sympy.nan) or (isinstance(value, Boolean) and not value.free_symbols):
        raise ValueError(latex)
    return value.as_explicit() if isinstance(value, sympy.MatrixExpr) else value


def _as_a_symbol(written: re.Match[str]) -> str:
    """A symbol that stands for this text and no other. dy/dx is the same with a slash as with a bar."""
    text = re.sub(r"\\frac|[{} /]", "", written[0])
    return f" Q_{{{int.from_bytes(text.encode())}}}"


def _hides_its_variable(operator: Any) -> bool:
    """As in the sum of a_i or the integral of f, which SymPy would take for constants."""
    body = operator.args[0].free_symbols
    bound = {operator.args[1]} if isinstance(operator, sympy.Limit) else set(operator.variables)
    return bool(body) and (not bound & body or any("_" in symbol.name for symbol in body))


def _is_odd_root_of_negative(node: Any) -> bool:
    """In school mathematics the cube root of -8 is -2; SymPy's is complex."""
    return bool(
        node.is_Pow and node.exp.is_Rational and node.exp.p == 1 and node.exp.q % 2 and node.base.is_negative
    )


def _equal(gold: Any, answer: Any) -> bool:
    if gold == answer:
        return True
    if isinstance(gold, sympy.MatrixBase) and isinstance(answer, sympy.MatrixBase):
        return gold.shape == answer.shape and all(map(_equal, gold, answer))
    if isinstance(gold, sympy.Expr) and isinstance(answer, sympy.Expr):
        if _differ_somewhere(gold, answer):
            return False
        # As a difference, since math-verify compares a lone symbol or number by its spelling.
        difference = gold - answer
        polar = difference.has(sympy.I) and difference.has(sympy.exp)
        gold, answer = sympy.S.Zero, sympy.simplify(sympy.expand_complex(difference) if polar else difference)
    elif gold.free_symbols != answer.free_symbols:
        return False
    elif isinstance(gold, sympy.Eq) and isinstance(answer, sympy.Eq):
        # Equal solutions are not enough: math-verify finds none for either of two hard equations.
        left, right = gold.lhs - gold.rhs, answer.lhs - answer.rhs
        factor = sympy.simplify(left / right)
        if factor.is_number and factor.is_finite and factor.is_nonzero:
            return True
        if not sympy.solve(left):
            return False
    return bool(verify(gold, answer, numeric_precision=1000, timeout_seconds=None))


def _differ_somewhere(gold: Any, answer: Any) -> bool:
    """A nonzero difference at one point settles it. math-verify would round a small one away."""
    symbols = sorted(gold.free_symbols | answer.free_symbols, key=str)
    point = {symbol: sympy.Rational(13 + 6 * index, 7) for index, symbol in enumerate(symbols)}
    try:
        difference = (gold - answer).xreplace(point).evalf(15, strict=True)
    except ArithmeticError:  # every digit cancelled
        return False
    return bool(difference.is_number and abs(difference).is_comparable and abs(difference) > 0)


def _within(gold: Any, answer: Any, tolerance: float) -> bool:
    numbers = tolerance and all(
        getattr(side, "is_number", False) and side.is_finite for side in (gold, answer)
    )
    return bool(numbers and abs(gold - answer).evalf() <= tolerance * abs(gold).evalf())


def _decide(gold: str, answer: str, tolerance: float = 0) -> Reason:
    try:
        expected, given = _parse(gold), _parse(answer)
        return (
            Reason.EQUAL
            if _within(expected, given, tolerance) or _equal(expected, given)
            else Reason.DIFFERENT
        )
    except (MemoryError, RecursionError, OverflowError):
        return Reason.SIZE_LIMIT
    except Exception:  # the parser raises plain Exception
        return Reason.UNREADABLE


def _decide_in_fork(gold: str, answer: str, tolerance: float, seconds: float) -> tuple[Reason, float]:
    child = os.fork()
    if child == 0:
        outcome = Reason.SIZE_LIMIT
        try:
            with contextlib.suppress(ValueError):  # a lower cap is already in force
                resource.setrlimit(resource.RLIMIT_AS, (limits.SYMBOLIC_BYTES,) * 2)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            signal.setitimer(signal.ITIMER_REAL, limits.SYMBOLIC_CLOCK_SECONDS)
            outcome = _decide(gold, answer, tolerance)
        finally:
            os._exit(_OUTCOMES.index(outcome))
    _, status, usage = os.wait4(child, 0)
    code = os.waitstatus_to_exitcode(status)
    return _OUTCOMES[code] if 0 <= code < len(
        _OUTCOMES
    ) else Reason.TIME_LIMIT, usage.ru_utime + usage.ru_stime


def serve() -> None:
    """Answers one JSON line with another, until its input closes."""
    logging.disable()
    timers = {signal.SIGPROF, signal.SIGALRM}
    for number in (*timers, signal.SIGCHLD, signal.SIGPIPE):  # ignored and blocked signals are inherited
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, timers)
    for gold, answer in _WARM_UP:  # loads what SymPy imports lazily, and fills the parser's tables
        _decide(gold, answer)
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(_decide_in_fork(*json.loads(line))), flush=True)


if __name__ == "__main__":
    serve()
