"""Rewrites CCCL's class templates, so that a constant becomes a variable only where its address is taken.

NVRTC emits every `static constexpr` member of every class it sees. A CUB kernel has 700 from `numeric_limits` and CUB's
type traits, and dropping them again took half of its link. A `static const` member of a template, defined outside it,
is emitted on use. Every line keeps its number.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")

LIMITS_HEADER = re.compile(r"(?:^|/)(cuda/std/__limits/numeric_limits(?:_ext)?\.h)$")
TRAITS_HEADER = re.compile(r"(?:^|/)(cub/util_type\.cuh)$")

_LIMITS = "__numeric_limits_impl"
_PRIMARY = f"template <class _Tp, __numeric_limits_type = __make_numeric_limits_type<_Tp>()>\nclass {_LIMITS}\n"
_SPECIALISATION = re.compile(rf"^template <(.*)>\nclass {_LIMITS}<(.*)>\n(\{{\n(?:(?!\}}).*\n)*\}};)$", re.MULTILINE)
_TRAITS = "UnitWord|IsMultiple|Uninitialized|BaseTraits"
_TRAIT = re.compile(
    rf"^(?P<indent> *)template <(?P<parameters>[\w, ]+)>\n *struct (?P<name>{_TRAITS})(?P<arguments><.*>)?\n"
    r"(?P<body>(?P=indent)\{\n(?:(?!(?P=indent)\}).*\n)*(?P=indent)\};)$",
    re.MULTILINE,
)
_CONSTANT = r"  static constexpr (bool|int|unsigned|float_\w+_style|UnsignedBits|::cuda::std::size_t) (\w+) +="
_ALIGNMENT = re.compile(r"(?<=static constexpr )auto(?= \w*ALIGN_BYTES = AlignBytes<)")  # a definition needs the type
_IN_BOTH_BRANCHES = re.compile(rf"^#if.*\n{_CONSTANT}.*\n#else.*\n  static constexpr \1 \2 +=.*\n#endif", re.MULTILINE)
_LAZY = "__rtcx_lazy"
_ALIGN_BYTES_PRIMARY = "template <typename T>\nstruct AlignBytes\n"
_ALIGN_BYTES = re.compile(
    r"(struct AlignBytes(?:<t>)?)( *\\?\n *\{ *\\?\n(?: *///.*\n)?)"
    r" *static constexpr unsigned ALIGN_BYTES = ([\w()]+);"
)
_ALIGN_BYTES_BASE = (
    "template <unsigned N> struct __rtcx_aligned { static const unsigned ALIGN_BYTES = N; }; "
    "template <unsigned N> const unsigned __rtcx_aligned<N>::ALIGN_BYTES; "
)


def with_lazy_limits(texts: Mapping[Key, str]) -> dict[Key, str]:
    """Rewrites the headers of `numeric_limits`. Returns none if they have an unknown form."""
    whole = "\n".join(texts.values())
    classes = len(re.findall(rf"\b(?:class|struct) {_LIMITS}\b", whole))
    if (
        whole.count(_PRIMARY) != 1
        or classes != 1 + len(_SPECIALISATION.findall(whole))
        or re.search(_LIMITS + "<.*>::", whole)
    ):
        return {}
    # One more parameter keeps the specialisation for `float` a template.
    primary = _PRIMARY.replace("()>", "(), class = void>")
    return {name: _SPECIALISATION.sub(_lazy_limits, text).replace(_PRIMARY, primary) for name, text in texts.items()}


def with_lazy_traits(text: str) -> str:
    """Rewrites CUB's type traits. A class of an unknown form stays as it is."""
    text = _with_lazy_align_bytes(_ALIGNMENT.sub("unsigned", text))
    return _TRAIT.sub(lambda trait: "".join(_lazy_trait(trait)), text)


def _with_lazy_align_bytes(text: str) -> str:
    """Its specialisations are not templates, so they inherit the constant from one."""
    before, primary, after = text.partition(_ALIGN_BYTES_PRIMARY)
    if not primary:
        return text
    return before + _ALIGN_BYTES_BASE + _ALIGN_BYTES.sub(r"\1 : __rtcx_aligned<\3>\2", primary + after)


def _lazy_limits(specialisation: re.Match[str]) -> str:
    parameters, arguments, body = specialisation.groups()
    template = f"template <{parameters}{', ' if parameters else ''}class {_LAZY}>"
    owner = f"{_LIMITS}<{arguments}, {_LAZY}>"
    return f"{template}\nclass {owner}\n{''.join(_lazy_members(body, template, owner))}"


def _lazy_trait(trait: re.Match[str], outer_template: str = "", scope: str = "") -> tuple[str, str]:
    """Returns the rewritten class, and the definitions that must follow the outermost one."""
    template = f"{outer_template}template <{trait['parameters']}> "
    own_names = ", ".join(parameter.rpartition(" ")[2] for parameter in trait["parameters"].split(","))
    owner = scope + trait["name"] + (trait["arguments"] or f"<{own_names}>")
    body, definitions = _lazy_members(trait["body"], template, owner, trait["indent"])
    for inner in list(_TRAIT.finditer(body)):
        rewritten, more = _lazy_trait(inner, template, f"{owner}::")
        body, definitions = body.replace(inner[0], rewritten), definitions + more
    return trait[0].removesuffix(trait["body"]) + body, definitions


def _lazy_members(body: str, template: str, owner: str, indent: str = "") -> tuple[str, str]:
    """Returns the body with its own constants as `static const`, and their definitions on one line."""
    lines, definitions, depth = [], {}, 0
    always_declared = {name for _, name in _IN_BOTH_BRANCHES.findall(body)}
    for line in body.splitlines(keepends=True):
        depth += bool(re.match(r"#\s*if", line)) - bool(re.match(r"#\s*endif", line))
        constant = re.match(indent + _CONSTANT, line)
        # One in a single branch of an #if may not exist, and so could not be defined outside.
        if constant and depth == (1 if constant[2] in always_declared else 0):
            kind = f"typename {owner}::UnsignedBits" if constant[1] == "UnsignedBits" else constant[1]
            definitions[constant[2]] = f" {template} const {kind} {owner}::{constant[2]};"
            line = line.replace("constexpr", "const", 1)
        lines.append(line)
    return "".join(lines), "".join(definitions.values())
