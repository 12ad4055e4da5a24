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
7 ~ ab+bc+ca = 7
x=3 ~ x-3=0
x=3 ~ 3=x
2 ~ 2 \text{ alpha particles}
2n, n\in\mathbb{N}^* ~ 2n, n\in\mathbb{Z}^+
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
1e-5 ~ 10^{-5}
2.5e-3 ~ \frac{1}{20^2}
4e6 ~ 2000^2
1.2e+04 ~ 1.2 \times 10^4 \text{ J}
-1e3 ~ -10^3
2e-1 ~ -1+2e
8 m n ~ 8nm
\frac{3 m}{2} ~ \frac32 m
8 m ~ 8.0 \text{ meters}
12 m/s ~ 12
9\pi ~ 9\pi m^2
$4$,$100$ ~ 100, 4
\(4\),\(100\) ~ 100, 4
11 (hens) ~ 11
11 (chips) ~ 11 \text{ chips}
40 (third graders) ~ 40
6 (pieces of gum) ~ 6
36 (hot dogs) ~ 36
40 (DVDs) ~ 40
62 ~ 62 push-ups
5 ~ 5\,\mathrm{k\Omega}
5 ~ 5 \text{ more eggs}
5 ~ 5 ✅
(1,2,3) ~ (1,2,3)^T
B ~ \text{Option B}
17 ~ 17 \text{ (B)}
f(x)=x ~ \forall x \in \mathbb{R}, f(x)=x
f(x)=0, f(x)=x ~ f(x)=0 \text{ for all } x \text{ or } f(x)=x \text{ for all } x
f(x)=x+c ~ f(x)=x+c \text{, where } c \text{ is a constant}
6563 ~ 6563 \AA
6563 ~ 6563 Å
8.3 ~ 8.3\,\frac{\mathrm{J}}{\mathrm{mol\,K}}
9.8\text{ m/s}^2 ~ 9.8 \frac{\text{m}}{\text{s}^2}
3 \times 10^4 ~ 3 \times 10^4 L_{\odot}
0.2 ~ 20 \text{ per cent}
300000 ~ 3 \text{ lakh}
30000 ~ 3万
24 ~ 24\text{平方米}
24\text{ m}^2 ~ 24平方米
1, 5 ~ x=1 或 x=5
1, 5 ~ 5、1
AB=4 ~ 4
AB=4 ~ \overline{AB} = 4
\angle B E A_{1}=90 ~ 90^\circ
\angle ACB = 30^\circ ~ m\angle ACB = 30
S_{\triangle ABC}=6 ~ 6
[ABC]=6 ~ 6
AE:EC=2:3 ~ 2:3
\frac{dy}{dx}=2x ~ 2x
\frac{dx}{dt}=kx-a ~ dx/dt = -a+kx
\tan\alpha=2 ~ 2
P(X=5)=0.2 ~ 0.2
m_{\max }=n^{2}-1 ~ n^2-1
3 ~ |\vec{a}| = 3
7 ~ x_1+x_2=7
y^{\prime}+ry=0 ~ y' = -ry
\text{(D)} ~ \text{(D) } -3
-3 ~ \text{(D) } -3
C ~ \mathrm{C.}\ \frac12
\textbf{(E)}\ 12 ~ 12
\textbf{(E)}\ 12 ~ E
f(x)=x+1 ~ f(x)=1+x, \forall x \in \mathbb{Q}
f(n)=2n ~ f(n)=2n \text{ for all positive integers } n
f(x)=\frac1x ~ f(x)=1/x \text{ for every } x>0
f(x)=x, f(x)=-x ~ f(x)=-x \text{ or } f(x)=x \text{ for all real } x
a_n=2^n ~ a_n=2^n \ (n \in \mathbb{N}^*)
x=k\pi ~ x=\pi k, k \in \mathbb{Z}
[1;2) ~ [1,2)
[4, 1, 7] ~ (4,1,7)
x=1,y=2;x=3,y=4 ~ (3,4),(1,2)
(1,2),(3,4) ~ x=3, y=4 \text{ or } x=1, y=2
x \ge -2 ~ -x \le 2
2e^{T} ~ e^{T}+e^{T}
\operatorname{lcm}(4,6) ~ 12
1 ~ \int_0^1 2x dx
\hat{x}+\dot{y} ~ \dot{y}+\hat{x}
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
3 ~ x+x=3
3 ~ \frac{x}{x}=3
x=3 ~ 2x+1=7
x=3 ~ 2x-6=0
x=\frac{1}{2} ~ \frac{1}{x}=2
x>2 ~ 2x>4
2 ~ 2 theta
3 ~ 3 \text{ lambda}
5 ~ 5 \text{ twelfths}
5 ~ 5 \text{ bn}
5 ~ 5 \text{ onwards}
A ~ A. B. C. D.
A ~ (A) \text{ else } B
x=2k\pi, k\in\mathbb{Z} ~ x=2k\pi, k\in\mathbb{R}
2k, k\in\mathbb{Z} ~ 2k, k\in\mathbb{N}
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
2e - 1 ~ 0.2
1e3 ~ 3e
12 m^2 n ~ 12
12 ~ 12 m^2 n
-3 m ~ -3
16 s^{2} ~ 16
64 m^{12} ~ 64
4 ~ 4 h^5
\pi r^{2} h ~ \pi r^2
\pi r^2 ~ \pi r^{2} h
\frac12 ~ \frac12 g h
5 ~ 5 cba
2 mg h ~ 2
5 ~ 5 \text{ more than } x
1e-5 ~ e-5
3 ~ \ln x = 3
3 ~ e^x = 3
x ~ (A)x
f^{-1}(x) ~ \frac{1}{f(x)}
5 ~ 5 (abc)
5 ~ 5 (ABC)
2\cos 1=1.08 ~ 3\cos 1=1.08
5 ~ 5\mathrm{b}
5 ~ 5\,\mathrm{dx}
2 ~ 2\operatorname{Var}(N)
2 ~ 2\frac{\text{a}}{\text{b}}
5\text{ m/s} ~ 5\frac{\text{s}}{\text{m}}
2 M_\odot ~ 2 L_\odot
$4$,$100$ ~ 4100
3 ~ 3 \text{ fifths}
3 ~ 3万
3 ~ 3以上
3 ~ 3的平方
3厘米 ~ 3米
3 ~ 不是3
5 ~ -x = 5
AB=4 ~ AC=4
AB=CD ~ CD
xy=6 ~ 6
4 ~ |x| = 4
4 ~ \text{not } x = 4
B ~ \text{(B) 4 or (C) 5}
B ~ \text{(B) is wrong}
B ~ (B) + 1
B ~ B: C
4 ~ \text{(B) 4 or 5}
\textbf{(E)}\ 12 ~ \textbf{(D)}\ 12
\textbf{(E)}\ 12 ~ \textbf{(E)}\ 13
f(n)=n ~ f(n)=n \text{ for all even } n
f(n)=n ~ f(n)=n \text{ for some } n
f(x)=x \text{ for all } x>0 ~ f(x)=x \text{ for all } x>1
x=1, y \in \mathbb{R} ~ x=1
x=1,y=2;x=3,y=4 ~ x=1,y=4;x=3,y=2
x=1,y=2;x=3,y=4 ~ 1,2,3,4
[4, 1, 7] ~ [1, 4, 7]
x \ge -2 ~ -x \ge 2
\frac{dy}{dx} ~ \frac{y}{x}
\frac{\partial u}{\partial t} ~ 0
\frac{d^2y}{dx^2}+y ~ y
\frac{d}{dx}f ~ 0
y'+y=0 ~ y''+y=0
e^{T} ~ e
A^T B ~ AB
\gcd(a,b) ~ 1
\operatorname{lcm}(m,n) ~ mn
\sum_{k=1}^{n} a_k ~ n a_k
\lim_{n\to\infty} a_n ~ a_n
\int f dx ~ fx
I^2 ~ -1
\mathbb{Z} ~ \mathbb{N}
\mathbb{Z} ~ s
a \equiv b ~ a = b
\nabla f ~ f \nabla
\vec{a}\times\vec{b} ~ \vec{a}\cdot\vec{b}
\vec{a}\times\vec{b} ~ \vec{b}\times\vec{a}
\overline{z} ~ z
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


@pytest.mark.parametrize(
    ("gold", "answer", "within"),
    [
        ("1.41", r"\sqrt2", True),
        ("0.693", r"\ln 2", True),
        ("6.6e-34", r"6.63 \times 10^{-34} \text{ J s}", True),
        ("[0.333, 0.25]", r"[\frac13, \frac14]", True),
        (r"33.3\%", "1/3", True),
        ("100", "101", True),
        ("100", "101.01", False),
        ("1.4", r"\sqrt3", False),
        ("0.68", r"\ln 2", False),
        ("0", "10^{-9}", False),
        ("1", r"\infty", False),
        ("100x", "100.5x", False),
    ],
)
def test_a_relative_tolerance_admits_near_numbers_only_when_asked_for(gold, answer, within):
    assert not grade(rf"\boxed{{{answer}}}", gold).correct
    assert grade(rf"\boxed{{{answer}}}", gold, relative_tolerance=0.01).correct == within
