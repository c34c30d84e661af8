"""What a Python function says, and which variables and attributes it reads."""

import ast
import dis
import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

# By their full names, since a model's own `people.kill(rate)` or `agent.sleep(hours)` matters.
_STOPS = re.compile(r"exit|sys\.exit|os\.(_exit|abort|kill)")
_ASIDES = re.compile(
    r"print|time\.sleep|warnings\.warn|tqdm\.write"
    r"|(self\.)?_?(?i:log|logger|logging)\.(debug|info|warning|error|exception)"
)
_CLOCKS = re.compile(r"time\.time(_ns)?|(time\.)?(perf_counter|monotonic|process_time)(_ns)?")
_LIBRARIES = sys.stdlib_module_names | {"calib"}  # wherever they lie, a clone included


def source(function: Any) -> str:
    """The text of a function or of an object's class, apart from comments and layout."""
    owner = function if inspect.isroutine(function) else type(function)
    if (tree := _tree(owner)) is not None:
        return ast.unparse(tree)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return _instructions(code) if code else getattr(owner, "__qualname__", "")


def reads(function: FunctionType) -> tuple[dict[str, Any], set[str]]:
    """The defaults, enclosing and global variables that bear on its result; and the attributes."""
    code = function.__code__
    steps = list(_steps(code))
    named = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    variables = {name: function.__globals__[name] for name in named & function.__globals__.keys()}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            variables[name] = cell.cell_contents
    positional = reversed(code.co_varnames[: code.co_argcount])
    variables |= zip(positional, reversed(function.__defaults__ or ()), strict=False)
    variables |= function.__kwdefaults__ or {}
    for name, keys in _keys_read(code).items():
        if type(held := variables.get(name)) is dict:
            variables[name] = {key: held[key] for key in keys if key in held}
    idle = _idle_names(code)
    return {name: variables[name] for name in sorted(variables.keys() - idle)}, attributes - idle


def is_installed(owner: Any) -> bool:
    """Whether a function, class or module comes with Python or a package, not from the user."""
    name = owner.__name__ if inspect.ismodule(owner) else str(owner.__module__)
    if inspect.isfunction(owner):  # a decorator's wrapper claims the module of what it wraps
        name = str(owner.__globals__.get("__name__"))
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    packaged = "site-packages" in file or "dist-packages" in file
    return name != "__main__" and (packaged or name.partition(".")[0] in _LIBRARIES)


def _tree(owner: Any) -> ast.AST | None:
    name = owner.co_name if inspect.iscode(owner) else getattr(owner, "__name__", "")
    if name != "<lambda>":  # whose source is the whole calling line
        with suppress(OSError, TypeError, SyntaxError):  # typed at a prompt, or compiled
            return ast.parse(textwrap.dedent(inspect.getsource(owner)))
    return None


def _instructions(constant: Any) -> str:
    if isinstance(constant, CodeType):
        inner = [_instructions(item) for item in constant.co_consts]
        return repr((constant.co_code, constant.co_names, inner))
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _steps(inner)


@functools.lru_cache(1024)
def _idle_names(code: CodeType) -> set[str]:
    """Names used only to print, wait or stop the run, which leave a finished run as it was."""
    tree = _tree(code)
    if tree is None:
        return set()
    return set(_names(tree, idle_too=True)) - set(_names(tree, idle_too=False))


@functools.lru_cache(1024)
def _keys_read(code: CodeType) -> dict[str, set[str]]:
    """The keys of each variable that is used only as `name["key"]` or `name.get("key")`."""
    keys: dict[str, set[str]] = {}
    whole: set[str] = set()
    nodes = list(filter(None, [_tree(code)]))
    while nodes:
        match node := nodes.pop():
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))):
                keys.setdefault(name, set()).add(key)
            case ast.Call(ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(key)), *rest]):
                keys.setdefault(name, set()).add(key)
                nodes += [*rest, *node.keywords]
            case ast.Name(name):
                whole.add(name)
            case _ if not _is_idle(node):
                nodes += ast.iter_child_nodes(node)
    return {name: keys[name] for name in keys.keys() - whole}


def _names(node: ast.AST, idle_too: bool) -> Iterator[str]:
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        yield node.id if isinstance(node, ast.Name) else node.attr
    if idle_too or not _is_idle(node):
        for child in ast.iter_child_nodes(node):
            yield from _names(child, idle_too)


def _is_idle(node: ast.AST) -> bool:
    if isinstance(node, ast.If) and not node.orelse:
        returns = any(isinstance(inner, ast.Return) for inner in ast.walk(node))
        return (_stops(node.body[-1]) and not returns) or all(map(_is_idle, node.body))
    match node:
        case ast.BinOp(ast.Call(clock), ast.Sub(), ast.Name() | ast.Attribute()):  # time elapsed
            return _CLOCKS.fullmatch(ast.unparse(clock)) is not None
    return _stops(node) or isinstance(node, ast.Assert) or _calls(node, _ASIDES)


def _stops(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) or _calls(node, _STOPS)


def _calls(node: ast.AST, names: re.Pattern[str]) -> bool:
    """Whether a statement is such a call. Printing to a file may write a program's input."""
    match node:
        case ast.Expr(ast.Call(function, keywords=keywords)):
            files = {ast.unparse(keyword.value) for keyword in keywords if keyword.arg == "file"}
            to_file = files - {"sys.stdout", "sys.stderr"}
            return not to_file and names.fullmatch(ast.unparse(function)) is not None
    return False
