"""A `where=` written as text, which a store can keep. It is read, and never run as code."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from calib.problem.space.parameter import Params
from calib.support.errors import listing, suggestion

MOST_CHARACTERS = 2000

_OPERATORS: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: np.float_power, ast.USub: np.negative, ast.Not: operator.not_},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.And: all, ast.Or: any},
}
_FUNCTIONS: dict[str, Any] = {"abs": np.abs, "diff": np.diff, "exp": np.exp, "log": np.log}
_TOTALS: dict[str, Any] = {"sum": np.add, "min": np.minimum, "max": np.maximum}

Term = Callable[[Params], Any]


def parse_rule(text: str, names: Collection[str]) -> Term:
    """A function that can be pickled. A comparison of vectors must hold in every entry."""
    _parsed(text, tuple(names))
    return partial(_evaluate, text, tuple(names))


def _evaluate(text: str, names: tuple[str, ...], params: Params) -> Any:
    return _parsed(text, names)(params)


@lru_cache(maxsize=8)
def _parsed(text: str, names: tuple[str, ...]) -> Term:
    if len(text) > MOST_CHARACTERS:
        raise ValueError(
            f"where is past the limit of {MOST_CHARACTERS} characters. Pass a function."
        )
    try:
        return _term(ast.parse(text.strip(), mode="eval").body, names)
    except (SyntaxError, RecursionError):
        raise ValueError(f"where is {text!r:.200}, which is no rule like 'young < old'.") from None


def _term(node: ast.AST, names: Collection[str]) -> Term:
    def terms(*nodes: ast.AST) -> list[Term]:
        return [_term(one, names) for one in nodes]

    match node:
        case ast.Constant(value=int() | float() | str() as value):
            constant = value if isinstance(value, str) else float(value)
            return lambda params: constant
        case ast.Name(id=name):
            if name not in names:
                raise ValueError(
                    f"where names {name!r}, but the parameters are {listing(names)}."
                    f"{suggestion(name, names)}"
                )
            return lambda params: params[name]
        case ast.Subscript(value=whole, slice=ast.Constant(value=int() | str() as key)):
            (vector,) = terms(whole)
            return lambda params: vector(params)[key]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _applied(_OPERATORS[type(op)], terms(operand))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            return _applied(_OPERATORS[type(op)], terms(left, right))
        case ast.BoolOp(op=op, values=values):
            joined, parts = _OPERATORS[type(op)], terms(*values)
            return lambda params: joined(part(params) for part in parts)
        case ast.Compare(left=left, ops=ops, comparators=rest) if set(map(type, ops)) <= set(
            _OPERATORS
        ):
            sides = terms(left, *rest)
            tests = [
                _applied(_OPERATORS[type(op)], sides[at : at + 2]) for at, op in enumerate(ops)
            ]
            return lambda params: all(np.all(test(params)) for test in tests)
        case ast.Call(func=ast.Name(id=name), args=[one], keywords=[]) if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], terms(one))
        case ast.Call(func=ast.Name(id=name), args=[_, *_] as args, keywords=[]) if name in _TOTALS:
            return _applied(lambda *values: reduce(_TOTALS[name], np.hstack(values)), terms(*args))
    raise ValueError(
        f"where holds {ast.unparse(node)!r:.200}, but as text it takes only arithmetic, "
        f"comparisons, and, or, not, and {listing([*_TOTALS, *_FUNCTIONS])}. Or pass a function."
    )


def _applied(function: Callable[..., Any], terms: list[Term]) -> Term:
    def value(params: Params) -> Any:
        values = (term(params) for term in terms)
        return function(*(np.array([*v.values()]) if isinstance(v, Mapping) else v for v in values))

    return value
