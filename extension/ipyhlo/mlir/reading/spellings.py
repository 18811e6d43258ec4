"""Textual upgrades of MLIR that older printers wrote, or that only a test tool reads, for today's parsers.

Each rewrite keeps the meaning and the line numbers.
"""

from __future__ import annotations

import re
from collections.abc import Callable

_ARRAYS = (
    "base_dilations|broadcast_dimensions|broadcast_sizes|dimensions|edge_padding_high|edge_padding_low|fft_length"
    "|interior_padding|known_expanding_dimensions|known_nonexpanding_dimensions|lhs_dilation|limit_indices|permutation"
    "|rhs_dilation|slice_sizes|start_indices|strides|window_dilations|window_dimensions|window_reversal|window_strides"
)
_DENSE = re.compile(rf"\b({_ARRAYS}|dims) = dense<\[?([^<>\[\]]*)\]?> : (?:tensor|vector)<(?:(\d{{1,3}})x)?(i64|i1)>")
_GENERIC = re.compile(r'"(\w+)\.[\w.]+"\(')
_ENUMS = "comparison_direction|comparison_type|precision|fft_type|transpose|rng_algorithm|rng_distribution"
_STRING_ENUMS = {"compare_type": "comparison_type", "transpose_a": "transpose"}
_CHECK = re.compile(
    r"\bcheck\.(expect_\w+) +(%[\w$.#-]+),\s*(?:(%[\w$.#-]+)([^:\n]*): "
    r"*(tensor<[^\n]*?>)(?=,| *(?://|$))(?:, *tensor<.*>)?"
    r"|(dense ?<[^:]*>)\s*: *(tensor<[^\n]*?>)(?=,| *(?://|\{|$))([^\n/]*))",
    re.MULTILINE,
)
_PROPERTY_ERRORS = re.compile(r"properties dictionary is missing|cannot be parsed from attr-dict")
_ATTRIBUTE = re.compile(r'"(?:[^"\\]|\\.)*"|->|[\[\]{}()<>,]')


def _arrays(text: str) -> str:
    """MHLO still takes the dense form. The attributes of an op with a region may follow that region."""

    def array(found: re.Match[str]) -> str:
        items = [item.strip() for item in found[2].split(",") if item.strip()]
        if len(items) == 1:
            items *= int(found[3] or 1)
        if found[4] == "i1":
            items = [{"0": "false", "1": "true"}.get(item, item) for item in items]
        listed = f": {', '.join(items)}" if items else ""
        return f"{found[1]} = array<{found[4]}{listed}>"

    lines, opened, dialect = [], list[str](), ""
    for line in text.split("\n"):
        if line.lstrip().startswith("})") and opened:
            dialect = opened.pop()
        elif named := _GENERIC.search(line) or re.search(r"= (\w+)\.\w", line):
            dialect = named[1]
        if line.rstrip().endswith(("({", "( {")):
            opened.append(dialect)
        lines.append(_DENSE.sub(array, line) if dialect in ("stablehlo", "chlo") and "dense<" in line else line)
    return "\n".join(lines)


def _enums(text: str) -> str:
    dialect = "mhlo" if re.search(r'"?mhlo\.[a-z_]+"?[ (]', text.replace("mhlo.sharding ", "")) else "stablehlo"
    text = re.sub(rf'#(mhlo|stablehlo|chlo)<"((?:{_ENUMS}) \w+)">', r"#\1<\2>", text)
    text = re.sub(
        r'\b(comparison_direction|compare_type|fft_type|transpose_a|rng_distribution) = "(\w+)"',
        lambda found: f"{found[1]} = #{dialect}<{_STRING_ENUMS.get(found[1], found[1])} {found[2]}>",
        text,
    )
    return re.sub(
        r'precision_config = \[("\w+"(?:, "\w+")*)\]',
        lambda found: re.sub(r'"(\w+)"', rf"#{dialect}<precision \1>", found[0]),
        text,
    )


def _functions(text: str) -> str:
    text = re.sub(r"^([ \t]*)(?:builtin\.)?func(?= +(?:\w+ +)?@)", r"\1func.func", text, flags=re.MULTILINE)
    return re.sub(r'"std\.(return|call)"', r'"func.\1"', text)


def _elisions(text: str) -> str:
    return re.sub(r'opaque<"(?:elided_large_const|_)", "0xDEADBEEF">', "dense_resource<__elided__>", text)


def _checks(text: str) -> str:
    """Write the check dialect's ops as custom calls, as StableHLO's own test data has them."""

    def call(found: re.Match[str]) -> str:
        name, actual, expected, settings, type_, literal, literal_type, more = found.groups()
        made = ""
        if literal:
            expected, settings, type_ = f"%expected_{found.start()}", more, literal_type
            made = f"{expected} = stablehlo.constant {literal} : {type_} "
        config = f', backend_config = "{settings.strip(" ,{}")}"' if settings.strip(" ,{}") else ""
        called = f"stablehlo.custom_call @check.{name.removesuffix('_const')}({actual}, {expected})"
        lost = "\n" * (found[0].count("\n") - made.count("\n"))
        return f"{made}{called} {{has_side_effect = true{config}}} : ({type_}, {type_}) -> (){lost}"

    generic = r'"stablehlo.custom_call"\2 {call_target_name = "check.\1", has_side_effect = true} :'
    return re.sub(r'"check\.(expect_\w+)"(\([^()]*\)) :', generic, _CHECK.sub(call, text))


def _enzymes_attributes(text: str) -> str:
    text = re.sub(r"#(enzyme|enzymexla|impulse)<(\w+) (\w+)>", r"#\1.\2<\3>", text)
    return re.sub(r'"enzymexla\.\w+"\(.*', lambda op: op[0].replace(" : si32", " : i32"), text)


_Rewrites = tuple[tuple[Callable[[str], str], str], ...]
FOR_ENZYME: _Rewrites = ((_enzymes_attributes, "Enzyme's attributes in their present form"),)
FOR_JAXLIB: _Rewrites = (
    (_functions, "func as func.func"),
    (_arrays, "dense lists of dimensions as arrays"),
    (_enums, "enumerations in quotes as attributes"),
    (_elisions, "opaque constants as elided ones"),
    (_checks, "the check dialect's ops as custom calls"),
)


def upgraded(text: str, rewrites: _Rewrites) -> tuple[str, list[str]]:
    """The text, and what was rewritten."""
    done = []
    for rewrite, said in rewrites:
        if (new := rewrite(text)) != text:
            text = new
            done.append(said)
    return text, done


def with_properties(text: str, line: int, error: str) -> tuple[str, str]:
    """MLIR used to take an op's own attributes among the others. Also returns the op that the error is about."""
    lines = text.split("\n")
    named = re.search(r"(?:^\s*|= )([a-z]\w*\.[\w.]+)", lines[line - 1]) if 0 < line <= len(lines) else None
    if not named or not _PROPERTY_ERRORS.search(error):
        return text, ""
    op = re.compile(
        rf'^([ \t]*(?:%[^=\n]*= )?{re.escape(named[1])}(?![\w.])(?:"[^"\n]*"|[^{{"])*+(?<!<))\{{', re.MULTILINE
    )
    pieces, done = [], 0
    for found in op.finditer(text):
        if found.start() >= done and not re.search(r"\n\s*(%\S+ =|[\w.]+\.\w|return\b|\})", found[1]):
            entries, end = _entries(text, found.end())
            theirs = [entry for entry in entries if "." in entry.partition("=")[0]]
            own = [entry for entry in entries if entry not in theirs]
            spelt = [f"<{{{','.join(own)}}}>"] if own else []
            if theirs:
                spelt.append(f"{{{','.join(theirs)}}}")
            pieces += [text[done : found.end(1)], " ".join(spelt)]
            done = end
    return "".join(pieces) + text[done:], named[1]


def _entries(text: str, start: int) -> tuple[list[str], int]:
    """The entries of the dictionary whose brace ends at `start`, and where it ends."""
    entries, depth = [], 0
    for mark in _ATTRIBUTE.finditer(text, start):
        depth += (mark[0] in "[{(<") - (mark[0] in "]})>")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            entries.append(text[start : mark.start()])
            start = mark.end()
        if depth < 0:
            break
    return entries, start
