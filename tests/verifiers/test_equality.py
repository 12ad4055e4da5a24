"""What counts as the same answer. The labels are model-labelled."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlvr_verifiers import grade, same_answer


def pairs(table):
    return [tuple(side.strip() for side in line.split(" ~ ")) for line in table.strip().splitlines()]


SAME = r"""
\frac{5}{8} ~ .625
\frac{5}{8} ~ \tfrac 58
-\frac{2}{3} ~ \frac{-2}{3}
-\frac{2}{3} ~ \frac{2}{-3}
-\frac{7}{2} ~ -3\frac12
\frac{1}{6} ~ 0.1\overline{6}
\frac{3}{2} ~ 1½
\frac{1}{2} ~ (1/2)
025 ~ 25
25 ~ 25.000
25 ~ +25
25 ~ {25}
25 ~ 25.
25 ~ \mathbf{25}
25 ~ \textbf{25}
25 ~ \text{25}
25 ~ \color{red}{25}
25 ~ \boxed{25}
25 ~ \text{Answer: } 25
25 ~ ２５
4 ~ \text{four}
1000000 ~ 1\,000\,000
1000000 ~ 1 000 000
1000000 ~ 10^6
2500000 ~ 2.5 \text{ million}
1234.5 ~ \$1,234.50
1200 ~ 1,200 \text{ dollars}
1200 ~ \text{\$1,200}
-5 ~ -\$5
5 ~ €5
0.00032 ~ 3.2 \cdot 10^{-4}
0.00032 ~ 3.2×10⁻⁴
0.00032 ~ 3.2E-4
40\% ~ 0.4
40\% ~ \frac25
40 ~ 40\%
33\frac13\% ~ \frac{100}{3}\%
\frac13 ~ 33\frac{1}{3}\%
12 ~ 12 cm
12 ~ 12cm
12 ~ 12 m
12 ~ 12\,\mathrm{m/s^2}
12 ~ 12 \text{ m}/\text{s}^2
12 ~ 12 \text{ apples}
12 ~ 12 \text{ in}
12 ~ 12^{\text{th}}
12 ~ 12\text{ (meters)}
12 ~ 12 \text{ times}
12\text{ cm}^2 ~ 12 \text{ square centimeters}
12\text{ sq. units} ~ 12\text{ units}^2
60\text{ mph} ~ 60 \text{ miles per hour}
3\text{ feet} ~ 3\text{ ft.}
20^\circ ~ 20^\circ\text{C}
20 ~ 20°C
9\pi \text{ square inches} ~ 9\pi
2\sqrt{3} ~ \sqrt{12}\text{ cm}
\text{8:15 p.m.} ~ 8:15 \text{ PM}
05\!:\!00 ~ 5:00
3:4 ~ \frac34
1:2:3 ~ 2:4:6
\text{(C)} ~ C
\text{Monday} ~ monday
\text{two lines} ~ \text{Two lines}
\text{A, C} ~ C, A
\text{dry} ~ Dry
\text{no solution} ~ \text{No solutions}
\emptyset ~ \varnothing
\emptyset ~ \{\}
\infty ~ +\infty
\infty ~ \text{infinity}
1011_2 ~ (1011)_2
1011_2 ~ 1011 \text{ base } 2
30 ~ 30\,\mu\text{m}
30 ~ \text{Rs. } 30
\{1,2\} ~ \{1,2,2\}
\frac{x}{2} ~ 1/2 x
1+i ~ \sqrt2e^{i\pi/4}
1011_2 ~ 1011
\text{A5}_{11} ~ A5_{11}
1, 2, 3 ~ \{3, 1, 2\}
1,2,3 ~ 3, 2, \text{ and } 1
-2, 5 ~ x = 5 \text{ or } x = -2
-2, 5 ~ x = 5, -2
-2, 5 ~ x_1 = 5, x_2 = -2
-2, 5 ~ x \in \{5, -2\}
\{1000, 2500\} ~ 2,500, 1,000
\{100,200\} ~ \{200,100\}
100,200,300 ~ 100, 200, 300
\{(1,2),(3,4)\} ~ (3,4), (1,2)
\{1\pm\sqrt{5},-2\} ~ -2, 1+\sqrt5, 1-\sqrt5
\frac{-1\pm\sqrt{5}}{2} ~ \frac{\sqrt5-1}{2}, -\frac{1+\sqrt5}{2}
3, -3 ~ x = \pm 3
2 \pm 3i ~ 2-3i, 2+3i
(2,-1) ~ x=2, y=-1
(2,-1) ~ y=-1, x=2
(2,-1) ~ (x,y) = (2,-1)
(2,-1) ~ \langle 2, -1 \rangle
(4,125) ~ (4, 125)
(\frac12, 3] ~ (0.5,3]
(2,\infty) ~ x > 2
x \le 4 ~ 4 \geq x
x \le 4 ~ (-\infty, 4]
[-1,3) ~ -1 \le x < 3
[-1,3) ~ \{x \mid -1 \le x < 3\}
x \in [-2,7] ~ [-2, 7]
x \in [-2,7] ~ -2 \le x \le 7
(-\infty,0)\cup(1,\infty) ~ x > 1 \text{ or } x < 0
(-\infty,2)\cup(2,\infty) ~ x \neq 2
(-\infty,2)\cup(2,\infty) ~ \mathbb{R} \setminus \{2\}
(-\infty,\infty) ~ \mathbb{R}
(-\infty,\infty) ~ \text{all real numbers}
[0,2] ~ [0,1]\cup[1,2]
\begin{pmatrix}1\\2\end{pmatrix} ~ \left(\begin{array}{c} 1 \\ 2 \\ \end{array}\right)
\begin{pmatrix}1/2&0\\0&1\end{pmatrix} ~ \frac12\begin{pmatrix}1&0\\0&2\end{pmatrix}
\begin{pmatrix}1&0\\0&1\end{pmatrix} ~ A = \begin{bmatrix}1&0\\0&1\end{bmatrix}
7 ~ a+b = 7
7 ~ f(2) = 7
7 ~ 3 + 4 = 7
7 ~ 7 = x
40 ~ \angle ABC = 40^\circ
\frac23 ~ \frac23 \approx 0.67
y = 2x+1 ~ 2x - y + 1 = 0
y = 2x+1 ~ 1 + 2x
5x - 7y + 11z + 4 = 0 ~ -5x+7y-11z=4
x^2+y^2=4 ~ y^2+x^2-4=0
s^2 \le 8r^2 ~ 8r^2 \ge s^2
6 ~ 2(3)
12 ~ 2\binom{4}{2}
120 ~ 5!
1001 ~ \frac{1001!}{1000!}
2024 ~ \frac{2024!}{2023!}
3 ~ \log_2 8
2\ln 2 ~ \ln 4
-2 ~ \sqrt[3]{-8}
\frac12 ~ \sin 30^\circ
-1 ~ e^{i\pi}
-i ~ \frac{1}{i}
2+3i ~ 2 + 3\mathrm{i}
\frac{\pi}{2} ~ pi/2
\frac{\pi}{2} ~ 0.5\pi
2\sqrt{2} ~ 2*sqrt(2)
1+\sqrt2 ~ \sqrt{3+2\sqrt2}
\sqrt{2}-1 ~ \frac{1}{1+\sqrt2}
x ~ \frac{2x}{2}
x^2-1 ~ x² − 1
x^2-1 ~ x**2 - 1
\frac{x}{2} ~ 0.5x
2abc ~ 2cba
4xy ~ 4 y x
\cot x ~ \frac{\cos x}{\sin x}
\sec x ~ \frac{1}{\cos x}
\frac{n(n+1)}{2} ~ \frac{n^2+n}{2}
\pi(r+1) ~ \pi r + \pi
1 ~ (10^{60}+1)-10^{60}
10^{10^{10}} ~ 10^{10^{10}}
2^{100000} ~ 4^{50000}
"""

DIFFERENT = r"""
\frac13 ~ 0.333333333333333333333333333333333333333333333333333333333333
\frac23 ~ 0.6666667
0.333 ~ 0.333...
\sqrt2 ~ 1.4142135623730950488016887242097
\pi ~ \frac{22}{7}
e ~ 2.718281828459045
\frac{x}{3} ~ 0.3333333x
0 ~ 10^{-400}
0 ~ e^{-5000}
\frac{1}{2^{5000}} ~ \frac{1}{2^{5001}}
2^{2024} ~ 2^{2024}+1
1 ~ 1+\sin(10^{-60})
5 ~ 2(3)
5 ~ 2 3
23 ~ 2 3
\frac{52}{3} ~ 5 2/3
8 ~ 2\binom{4}{2}
0 ~ \frac{1}{0}
\frac{2}{0} ~ \frac{1}{0}
\infty ~ -\infty
5 ~ 5 \text{ million}
5 ~ 5 \text{ or more}
5 ~ 5 \text{ or } 6
5 ~ 5 \text{ or six}
5 ~ 5 \text{ is wrong}
5 ~ \text{not } 5
5 ~ \text{at least } 5
5 ~ 5 \text{ squared}
5 ~ 5 \text{ thirds}
5 ~ 5 \text{ pi}
5 ~ 5\text{i}
5 ~ 5 \text{ (maybe 6)}
5 ~ 5x
5 ~ 5 x
5 ~ 5m
5 ~ 5 ab
5 ~ 5 xyz
5 ~ 5!
5 ~ 5^2
5 ~ 5_7
5 ~ 5+
5 ~ 5 \pm 1
5 ~ 5 \pmod 7
5 ~ x \ne 5
5 ~ \ge 5
5 ~ 2x = 5
5 ~ x^2 = 5
5 ~ \sqrt{x} = 5
5 ~ 4 = 5
5 ~ x = 4 = 5
5 ~ (5, 5)
5 ~ [4, 5]
5 ~ 4\text{ to }5
3.14 ~ \pi \approx 3.14
2 ~ 2 \text{ hours } 30 \text{ minutes}
50\% ~ 0.5\%
50\% ~ 5000
5\text{ cm} ~ 5\text{ cm}^2
5\text{ m} ~ 5\text{ m/s}
5\text{ hours} ~ 5 minutes
5\text{ apples} ~ 5\text{ pears}
5\text{ mW} ~ 5\text{ MW}
\$5 ~ 5\text{ cents}
\$5 ~ €5
5\% ~ 5^\circ
30^\circ ~ 30\text{ radians}
20^\circ\text{C} ~ 20^\circ\text{F}
\text{8:15 p.m.} ~ 8:15 \text{ a.m.}
4:30 ~ 2:15
3:4 ~ 4:3
\text{listen} ~ silent
LQSX ~ XSQL
\text{no} ~ on
\text{even} ~ \text{not even}
\text{even} ~ \text{even or odd}
R+r ~ 2r
x+1 ~ y+1
x ~ |x|
x ~ \sqrt{x^2}
x ~ x'
x+1 ~ x'+1
\sin x ~ \sin x^\circ
\sin 30 ~ \sin 30^\circ
11 ~ 1011_2
1,2 ~ 1,2,3
1,2 ~ 1,1
1,2 ~ (1,2)
1.5 ~ 1,5
1000 ~ 1,00
1234 ~ 1, 234
2mg ~ 2
3 ~ 1,2
(1,2) ~ \{1,2\}
(1,2) ~ 2,1
(1,2) ~ [1,2]
(1,2) ~ (1,2,0)
(1,2) ~ x=2, y=1
x=1, y=2 ~ x=2, y=1
x=1, y=2 ~ 2, 1
\{(1,2),(3,4)\} ~ \{(2,1),(4,3)\}
(2,\infty) ~ x \ge 2
x > 2 ~ y > 2
x > 2 ~ x < 2
x > 2 ~ 2
(-\infty,0)\cup(1,\infty) ~ x > 1 \text{ and } x < 0
(0,1)\cup(1,2) ~ (0,2)
(0,1)\cup(2,3) ~ (0,1)
\begin{pmatrix}1&2\end{pmatrix} ~ \begin{pmatrix}1\\2\end{pmatrix}
\begin{pmatrix}1&2\\3&4\end{pmatrix} ~ \begin{vmatrix}1&2\\3&4\end{vmatrix}
\begin{pmatrix}1/3\\1\end{pmatrix} ~ \begin{pmatrix}0.3333333\\1\end{pmatrix}
x=3 ~ y=3
x=3 ~ x^2=9
x+y=7 ~ 7
y=2x ~ x=2y
y=2x ~ 0=0
y=2x ~ y=y
x^2+y^2=4 ~ x^2+y^2 \le 4
"""


@pytest.mark.parametrize(("gold", "answer"), pairs(SAME))
def test_form_does_not_matter(gold, answer):
    assert grade(rf"So $\boxed{{{answer}}}$.", gold).correct


@pytest.mark.parametrize(("gold", "answer"), pairs(DIFFERENT))
def test_value_does(gold, answer):
    assert not grade(rf"So $\boxed{{{answer}}}$.", gold).correct


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.fractions(), st.fractions(), st.integers(1, 50))
def test_fractions_are_equal_exactly_when_their_values_are(a: Fraction, b: Fraction, factor):
    answer = rf"\boxed{{\dfrac{{{a.numerator * factor}}}{{{a.denominator * factor}}}}}"
    assert grade(answer, str(a)).correct
    assert grade(answer, str(b)).correct == (a == b)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(-5000, 5000), min_size=2, max_size=6, unique=True), st.randoms())
def test_order_matters_in_tuples_and_not_in_sets(values, random):
    shuffled = random.sample(values, len(values))
    gold, answer = (", ".join(map(str, numbers)) for numbers in (values, shuffled))
    assert grade(rf"\boxed{{{answer}}}", rf"\{{{gold}\}}").correct
    assert grade(rf"\boxed{{({answer})}}", f"({gold})").correct == (values == shuffled)


@pytest.mark.parametrize(
    ("a", "b", "kind", "same"),
    [
        ("0.5", r"\frac12", "math", True),
        ("1011", "1011_2", "math", True),
        ("0.5", "0.50001", "math", False),
        ("(" * 900 + "7" + ")" * 900, "7", "math", False),
        ("B", "B", "choice", True),
        ("B", "B, C", "choice", False),
        (None, None, "math", False),
    ],
    ids=lambda value: str(value)[:10],
)
def test_two_extracted_answers_are_compared_in_either_order(a, b, kind, same):
    assert same_answer(a, b, kind) == same_answer(b, a, kind) == same
