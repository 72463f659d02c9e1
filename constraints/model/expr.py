"""Symbolic integers. A term is an int or an `Expr`; truth values are 0 and 1.

Constructors fold what they can, so equal sums have equal text. That text is SMT-LIB and is the term's identity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from math import gcd
from typing import Any

LIMIT = 1 << 63
_LEFT_OVER = {"div": "mod", "truncate": "leftover"}
_DEFINITION_DEPTH = 3  # Further down a chain of definitions, only the bounds of a variable are used.


class Expr:
    __slots__ = ("high", "low", "text", "variables")

    def __init__(self, text: str, low: int, high: int, variables: frozenset[Var]) -> None:
        self.text = text
        self.low = low
        self.high = high
        self.variables = variables

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: Term) -> Term:
        return _combine(self, other, 1)

    __radd__ = __add__

    def __sub__(self, other: Term) -> Term:
        return _combine(self, other, -1)

    def __rsub__(self, other: Term) -> Term:
        return _combine(other, self, -1)

    def __neg__(self) -> Term:
        return _combine(0, self, -1)

    def __mul__(self, other: Term) -> Term:
        if isinstance(other, int):
            return _combine(0, self, other)
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        for factor, rest in ((self, other), (other, self)):
            if (factor.low, factor.high) == (0, 1):
                return choose(factor, rest, 0)
        return _apply("mul", tuple(sorted((self, other), key=smt)), min(corners), max(corners))

    __rmul__ = __mul__

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        raise NotImplementedError


Term = int | Expr


class Var(Expr):
    """An input, a loop counter, a loop-carried value, or a name for a long term (its `definition`)."""

    __slots__ = ("definition", "label", "loops")

    def __init__(
        self,
        name: str,
        low: int = -LIMIT,
        high: int = LIMIT,
        loops: tuple[int, ...] = (),
        label: str = "",
        definition: Expr | None = None,
    ) -> None:
        super().__init__(name, low, high, frozenset())
        self.variables = frozenset({self})
        self.loops = loops  # The loops whose iterations may see different values.
        self.label = label
        self.definition = definition

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return values[self.text]


class Sum(Expr):
    __slots__ = ("constant", "terms")
    constant: int
    terms: dict[Expr, int]

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        total = self.constant
        for atom, factor in self.terms.items():
            total += factor * atom.evaluate(values)
        return total


class Apply(Expr):
    __slots__ = ("args", "function")
    function: str
    args: tuple[Term, ...]

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        if self.function == "pick":  # The arm not taken may name values that were never computed.
            return evaluate(self.args[1 if evaluate(self.args[0], values) else 2], values)
        return _CONCRETE[self.function](*[a if isinstance(a, int) else a.evaluate(values) for a in self.args])


def evaluate(term: Term, values: Mapping[str, Any]) -> Any:
    return term if isinstance(term, int) else term.evaluate(values)


def smt(term: Term) -> str:
    if isinstance(term, int):
        return str(term) if term >= 0 else f"(- {-term})"
    return term.text


def low(term: Term) -> int:
    return term if isinstance(term, int) else term.low


def high(term: Term) -> int:
    return term if isinstance(term, int) else term.high


def variables(*terms: Term) -> frozenset[Var]:
    found: frozenset[Var] = frozenset()
    for term in terms:
        if not isinstance(term, int):
            found |= term.variables
    return found


def with_definitions(*terms: Term) -> list[Var]:
    """The variables of `terms` and of their nearest definitions, in a fixed order."""
    found = newest = variables(*terms)
    for _ in range(_DEFINITION_DEPTH):
        newest = variables(*(v.definition for v in newest if v.definition is not None)) - found
        found |= newest
    return sorted(found, key=smt)


def subterms(term: Term) -> Iterator[Term]:
    yield term
    for part in term.terms if isinstance(term, Sum) else term.args if isinstance(term, Apply) else ():
        yield from subterms(part)


def linear(term: Term) -> tuple[int, dict[Expr, int]]:
    if isinstance(term, int):
        return term, {}
    return (term.constant, term.terms) if isinstance(term, Sum) else (0, {term: 1})


def _combine(left: Term, right: Term, scale: int) -> Term:
    if isinstance(right, int) and not right:
        return left
    constant, terms = linear(left)
    more, others = linear(right)
    terms = dict(terms)
    for atom, factor in others.items():
        terms[atom] = terms.get(atom, 0) + scale * factor
    if len(terms) > 1:
        for atom in terms:
            if isinstance(atom, Apply) and atom.function in _LEFT_OVER and terms[atom]:
                if (simpler := _without_quotient(constant + scale * more, terms, atom)) is not None:
                    return simpler
    return _sum(constant + scale * more, terms)


def _without_quotient(constant: int, terms: dict[Expr, int], ratio: Apply) -> Term | None:
    """Of x = d * (x / d) + x % d, a sum that has two parts gets the third. The remainder has tighter bounds."""
    whole, divisor = ratio.args
    assert isinstance(divisor, int)
    times, uneven = divmod(terms[ratio], divisor)
    if uneven:
        return None
    rest = _SYMBOLIC[_LEFT_OVER[ratio.function]](whole, divisor)
    for part, other, sign in ((whole, rest, -1), (rest, whole, 1)):
        offset, parts = linear(part)
        if parts and all(terms.get(atom) == sign * times * factor for atom, factor in parts.items()):
            others = terms | dict.fromkeys((ratio, *parts), 0)
            return _sum(constant - sign * times * offset, others) + sign * times * other
    return None


def _sum(constant: int, terms: dict[Expr, int]) -> Term:
    atoms = sorted([atom for atom, factor in terms.items() if factor], key=smt)
    if not atoms:
        return constant
    if not constant and len(atoms) == 1 and terms[atoms[0]] == 1:
        return atoms[0]
    least = most = constant
    words = []
    for atom in atoms:
        factor = terms[atom]
        least += factor * (atom.low if factor > 0 else atom.high)
        most += factor * (atom.high if factor > 0 else atom.low)
        words.append(atom.text if factor == 1 else f"(* {smt(factor)} {atom.text})")
    result = Sum(f"(+ {smt(constant)} {' '.join(words)})", least, most, variables(*atoms))
    result.constant, result.terms = constant, {atom: terms[atom] for atom in atoms}
    return result


def _apply(function: str, args: tuple[Term, ...], least: int = -LIMIT, most: int = LIMIT) -> Term:
    if least == most:
        return least
    text = f"({function} {' '.join(map(smt, args))})"
    if function in _UNINTERPRETED and most < LIMIT and least > -LIMIT:
        text = f"(least {smt(most)} (most {smt(least)} {text}))"
    elif function in _UNINTERPRETED and least >= 0:
        text = f"(most {least} {text})"
    result = Apply(text, least, most, variables(*args))
    result.function, result.args = function, args
    return result


def _split(term: Term, divisor: int) -> tuple[Term, Term]:
    """`whole` and `rest` such that term = divisor * whole + rest."""
    constant, terms = linear(term)
    whole = {atom: factor // divisor for atom, factor in terms.items() if factor % divisor == 0}
    rest = {atom: factor for atom, factor in terms.items() if factor % divisor}
    return _sum(constant // divisor, whole), _sum(constant % divisor, rest)


def floor_div(term: Term, divisor: int) -> Term:
    if isinstance(term, int):
        return term // divisor
    whole, rest = _split(term, divisor)
    constant, terms = linear(rest)
    for common in (2, 3):
        if terms and not any(factor % common for factor in (divisor, *terms.values())):
            reduced = _sum(constant // common, {atom: factor // common for atom, factor in terms.items()})
            return whole + floor_div(reduced, divisor // common)
    return whole + _apply("div", (rest, divisor), low(rest) // divisor, high(rest) // divisor)


def ceil_div(term: Term, divisor: int) -> Term:
    return floor_div(term + (divisor - 1), divisor)


def modulo(term: Term, divisor: int) -> Term:
    if isinstance(term, int):
        return term % divisor
    constant, terms = linear(term)
    for atom, factor in terms.items():
        inner = atom.args[1] if isinstance(atom, Apply) and atom.function == "mod" else None
        if isinstance(atom, Apply) and isinstance(inner, int) and inner * factor % divisor == 0:
            return modulo(_sum(constant, terms | {atom: 0}) + factor * atom.args[0], divisor)
    rest = _split(term, divisor)[1]
    if low(rest) // divisor == high(rest) // divisor:
        return rest - low(rest) // divisor * divisor
    return _apply("mod", (rest, divisor), 0, divisor - 1)


def quotient(left: Term, right: Term) -> Term:
    """Division that rounds toward zero."""
    if isinstance(left, int) and isinstance(right, int):
        return _truncate(left, right)
    if isinstance(right, int) and right > 0:
        if low(left) >= 0 or modulo(left, right) == 0:
            return floor_div(left, right)
        return _apply("truncate", (left, right), _truncate(low(left), right), _truncate(high(left), right))
    size = max(-low(left), high(left))
    return _apply("quotient", (left, right), 0 if low(left) >= 0 and low(right) >= 0 else -size, size)


def remainder(left: Term, right: Term) -> Term:
    """What `quotient` leaves over."""
    if isinstance(right, int) and right > 0 and (low(left) >= 0 or modulo(left, right) == 0):
        return modulo(left, right)
    if isinstance(left, int) and isinstance(right, int):
        return _remainder(left, right)
    size = max(-low(right), high(right), 1) - 1
    function = "leftover" if isinstance(right, int) and right > 0 else "remainder"
    return _apply(function, (left, right), 0 if low(left) >= 0 else -size, size)


def minimum(left: Term, right: Term) -> Term:
    return _extreme("least", left, right)


def maximum(left: Term, right: Term) -> Term:
    return _extreme("most", left, right)


def _extreme(function: str, left: Term, right: Term) -> Term:
    gap, best = left - right, _CONCRETE[function]
    if high(gap) <= 0 or low(gap) >= 0:
        return left if (high(gap) <= 0) == (function == "least") else right
    # With a common factor outside, it shows that a clamped offset is still a multiple of its stride.
    common = gcd(*(number for constant, terms in map(linear, (left, right)) for number in (constant, *terms.values())))
    left, right = floor_div(left, common), floor_div(right, common)
    return common * _apply(function, (left, right), best(low(left), low(right)), best(high(left), high(right)))


def at_most(left: Term, right: Term) -> Term:
    gap = left - right
    return _apply("nonpositive", (gap,), int(high(gap) <= 0), int(low(gap) <= 0))


def less(left: Term, right: Term) -> Term:
    return at_most(left + 1, right)


def equal(left: Term, right: Term) -> Term:
    gap = left - right
    if low(gap) == 0 and high(gap) == 1:
        return 1 - gap
    return _apply("zero", (gap,), int(gap == 0), int(low(gap) <= 0 <= high(gap)))


def choose(condition: Term, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, int) or then == otherwise:
        return then if condition else otherwise
    bounds = min(low(then), low(otherwise)), max(high(then), high(otherwise))
    return _apply("pick", (condition, then, otherwise), *bounds)


def bitwise(function: str, left: Term, right: Term) -> Term:
    """`function` is "bitand", "bitor" or "bitxor"."""
    if isinstance(left, int):
        left, right = right, left
    if isinstance(left, int):
        return int(_CONCRETE[function](left, right))
    if isinstance(right, int) and right >= 0 and right & (right + 1) == 0 and (function == "bitand" or right <= 1):
        common = right * modulo(left, 2) if right == 1 else modulo(left, right + 1)
        if (left.low, left.high, right, function) == (0, 1, 1, "bitxor"):
            return 1 - left
        return {"bitand": common, "bitor": left + right - common, "bitxor": left + right - 2 * common}[function]
    if low(left) < 0 or low(right) < 0:
        return _apply(function, (left, right))
    if max(high(left), high(right)) == 1:
        truth = {"bitand": minimum(left, right), "bitor": maximum(left, right), "bitxor": 1 - equal(left, right)}
        return truth[function]
    return _apply(function, (left, right), 0, (1 << max(high(left), high(right)).bit_length()) - 1)


def power_of_two(exponent: Term) -> Term:
    if isinstance(exponent, int):
        return 1 << (exponent % 64)
    return _apply("power", (exponent,), 1, LIMIT)


def opaque(*args: Term) -> Term:
    """Some function of the arguments, such as a floating-point op."""
    result: Term = 0
    for arg in args:
        result = _apply("opaque", (result, arg))
    return result


def store(array: Term, index: Term, value: Term) -> Term:
    """A scalar array with one element changed. An array that was never written is 0."""
    return _apply("written", (array, index, value))


def load(array: Term, index: Term) -> Term:
    if isinstance(array, Apply) and array.function == "written":
        here = equal(array.args[1], index)
        return array.args[2] if here == 1 else choose(here, array.args[2], load(array.args[0], index))
    if isinstance(array, Apply) and array.function == "pick":
        return choose(array.args[0], load(array.args[1], index), load(array.args[2], index))
    return _apply("element", (array, index))


def substitute(term: Term, mapping: Mapping[Expr, Term]) -> Term:
    """`term` with the subterms in `mapping` replaced, folded again."""
    if isinstance(term, int):
        return term
    if term in mapping:
        return mapping[term]
    if isinstance(term, Sum):
        return sum((factor * substitute(atom, mapping) for atom, factor in term.terms.items()), term.constant)
    if isinstance(term, Apply):
        args = tuple([substitute(arg, mapping) for arg in term.args])
        if args != term.args:
            rebuild = _SYMBOLIC.get(term.function)
            return rebuild(*args) if rebuild else _apply(term.function, args)
    return term


def possible_values(term: Term, most: int = 64) -> list[int] | None:
    """Every value that `term` may have, if there are only a few."""
    found: set[int] | None
    if isinstance(term, Sum):
        found = {term.constant}
        for atom, factor in term.terms.items():
            if (values := possible_values(atom, most)) is None or len(found) > most:
                return None
            found = {total + factor * value for total in found for value in values}
    elif isinstance(term, Apply) and term.function == "pick":
        arms = [possible_values(arm, most) for arm in term.args[1:]]
        found = None if None in arms else {value for arm in arms for value in arm or ()}
    else:
        found = set(range(low(term), high(term) + 1)) if high(term) - low(term) < most else None
    return None if found is None or len(found) > most else sorted(found)


def _truncate(left: int, right: int) -> int:
    return 0 if right == 0 else abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    return left - right * _truncate(left, right) if right else 0


_CONCRETE: dict[str, Callable[..., Any]] = {
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "truncate": _truncate,
    "quotient": _truncate,
    "leftover": _remainder,
    "remainder": _remainder,
    "least": min,
    "most": max,
    "nonpositive": lambda a: int(a <= 0),
    "zero": lambda a: int(a == 0),
    "bitand": lambda a, b: a & b,
    "bitor": lambda a, b: a | b,
    "bitxor": lambda a, b: a ^ b,
    "power": power_of_two,
    "opaque": lambda a, b: hash((a, b)) % 251,
    "written": lambda array, index, value: {**(array or {}), index: value},
    "element": lambda array, index: (array or {}).get(index, 0),
}
_SYMBOLIC: dict[str, Callable[..., Term]] = {
    "mul": lambda a, b: a * b,
    "div": floor_div,
    "mod": modulo,
    "truncate": quotient,
    "quotient": quotient,
    "leftover": remainder,
    "remainder": remainder,
    "least": minimum,
    "most": maximum,
    "nonpositive": lambda a: at_most(a, 0),
    "zero": lambda a: equal(a, 0),
    "pick": choose,
    "bitand": lambda a, b: bitwise("bitand", a, b),
    "bitor": lambda a, b: bitwise("bitor", a, b),
    "bitxor": lambda a, b: bitwise("bitxor", a, b),
    "power": power_of_two,
    "element": load,
}
# Functions that the solver knows nothing about but their bounds, which keeps every query linear. With their arity.
_UNINTERPRETED = {"mul": 2, "quotient": 2, "remainder": 2, "bitand": 2, "bitor": 2, "bitxor": 2} | {
    "power": 1,
    "opaque": 2,
    "written": 3,
    "element": 2,
}
SMT_PRELUDE = """(define-fun least ((a Int) (b Int)) Int (ite (<= a b) a b))
(define-fun most ((a Int) (b Int)) Int (ite (<= a b) b a))
(define-fun nonpositive ((a Int)) Int (ite (<= a 0) 1 0))
(define-fun zero ((a Int)) Int (ite (= a 0) 1 0))
(define-fun pick ((c Int) (a Int) (b Int)) Int (ite (= c 0) b a))
(define-fun truncate ((a Int) (b Int)) Int (ite (>= a 0) (div a b) (- (div (- a) b))))
(define-fun leftover ((a Int) (b Int)) Int (ite (>= a 0) (mod a b) (- (mod (- a) b))))
""" + "".join(f"(declare-fun {name} ({' '.join(['Int'] * arity)}) Int)\n" for name, arity in _UNINTERPRETED.items())
