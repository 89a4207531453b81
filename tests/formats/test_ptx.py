import contextlib
import random
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtcx_lab.formats.ptx.operands import parse_operands
from rtcx_lab.formats.ptx.parser import parse_body, parse_module
from rtcx_lab.formats.ptx.syntax import (
    Address,
    Compound,
    Float,
    Instruction,
    Integer,
    Label,
    Location,
    Name,
    Opaque,
    PtxSyntaxError,
    Variable,
)

SAMPLE = r"""// A comment with a { brace.
.version 8.0
.target sm_80, debug
.address_size 64
.extern .func (.param .b32 result) vprintf(.param .b64 a, .param .b64 b);
.visible .global .attribute(.managed) .align 8 .u64 table[3] = {1, generic(other)+4, helper};
.const .align 4 .f32 grid[2][2] = {{0f3F800000, 2.0}, {3.0, 4.0}};
.global .align 1 .u8 packed[2] = {0xFF(generic(other)), 0xFF00(generic(other)+8)};
.extern .shared .align 16 .b8 dynamic[];
.weak .func helper() { ret; }
.alias twin, helper;
.visible .entry scale(
    .param .u64 .ptr .global .align 16 scale_param_0,
    .param .align 4 .b8 scale_param_1[12]
) .maxntid 128, 1, 1
{
    .reg .b32 %r<4>, extra;
    .loc 1 10 3
    .loc 2 50 1, function_name $L__info_string0, inlined_at 1 10 3
    .loc 2 70 1, function_name $L__info_string1+4, inlined_at 2 50 1
    ld.shared::cta.v2.u32 {%r1, %r2}, [%r3+-8]; /* two
    lines */
$L__BB0_1:
    .pragma "nounroll";
    { .reg .pred p; @!p bra $L__BB0_1; }
    jumps: .branchtargets $L__BB0_1, done;
    shape : .callprototype (.param .b32 _) _ (.param .b32 _);
    call (out),
        %rd1, (a, b), shape;
done: ret;
}
.file 1 "/home/caf\303\251//a \"b\".cu", 123, 456
.file 2 "lib.h"
.section .debug_str { $L__info_string0: .b8 95, 0 }
"""


@cache
def module():
    return parse_module(SAMPLE)


def statements(kind):
    return [each for each in parse_body(module().functions["scale"]) if isinstance(each, kind)]


def parse_all(text):
    return [parse_body(function) for function in parse_module(text).functions.values()]


def test_module_header_and_files():
    assert (module().version, module().target, module().aliases) == ("8.0", "sm_80", {"twin": "helper"})
    assert module().files == {1: '/home/café//a "b".cu', 2: "lib.h"}


def test_variables():
    table, grid, packed, dynamic = module().variables.values()
    assert (table.space, table.linkage, table.size) == ("global", "visible", 24)
    assert table.initializer == (Integer(1), Name("other", offset=4), Name("helper"))
    assert (grid.count, grid.initializer[0]) == (4, Float(0x3F800000, 4))
    assert packed.initializer[1] == Name("other", offset=8, byte_mask=0xFF00)
    assert (dynamic.linkage, dynamic.size, dynamic.alignment) == ("extern", 0, 16)


def test_functions():
    declared, helper, kernel = module().functions.values()
    assert (declared.body, len(declared.parameters), len(declared.results)) == (None, 2, 1)
    assert (helper.linkage, helper.is_kernel, kernel.is_kernel) == ("weak", False, True)
    assert [(each.size, each.alignment) for each in kernel.parameters] == [(8, 8), (12, 4)]
    assert kernel.directives == {"maxntid": (128, 1, 1)}


def test_instructions():
    load, branch, call, _ = statements(Instruction)
    assert (load.opcode, load.modifiers) == ("ld", ("shared::cta", "v2", "u32"))
    assert load.operands == (Compound((Name("%r1"), Name("%r2"))), Address("%r3", -8))
    assert branch.guard == Name("p", negated=True)
    assert call.operands[1:3] == (Name("%rd1"), Compound((Name("a"), Name("b"))))
    assert "@!p bra" in SAMPLE.splitlines()[branch.text_line - 1]


def test_inlining_chain():
    assert statements(Instruction)[0].location == Location(2, 70, 1, Location(2, 50, 1, Location(1, 10, 3)))


def test_scopes_and_labels():
    family, extra, inner = statements(Variable)
    assert (family.register_count, extra.register_count, extra.scope) == (4, None, ())
    assert inner.scope == statements(Instruction)[1].scope != ()
    assert {label.name: label.targets for label in statements(Label)}["jumps"] == ("$L__BB0_1", "done")


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("0X1F79U", Integer(0x1F79)),
        ("-017", Integer(-15)),
        ("0b101", Integer(5)),
        ("-0f3F800000", Float(0xBF800000, 4)),
        ("1.5e0", Float(0x3FF8 << 48, 8)),
        ("%tid.x", Name("%tid.x")),
        ("a | p", Compound((Name("a"), Name("p")))),
        ("[ 64 ]", Address(None, 64)),
        ("[x - 4]", Address("x", -4)),
        ("[t, {a, b}]", Opaque("[t,{a,b}]")),
    ],
)
def test_operand(text, operand):
    assert parse_operands(text) == (operand,)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not PTX"),
        ("int main() {}", "line 1"),
        (SAMPLE.partition("done: ret")[0], "no closing brace"),
        (SAMPLE.replace(".reg .pred p;", ".reg p;"), "line 25"),
        (SAMPLE.replace("done: ret;", "42;"), "line 30"),
    ],
)
def test_bad_text_is_refused_with_its_line(text, problem):
    with pytest.raises(PtxSyntaxError, match=problem):
        parse_all(text)


names = st.from_regex(r"%[a-z]{1,2}[0-9]{1,3}", fullmatch=True)
offsets = st.integers(-(2**63), 2**63)
simple_operands = st.one_of(
    names.map(lambda name: (name, Name(name))),
    offsets.map(lambda value: (str(value), Integer(value))),
    st.integers(0, 2**32 - 1).map(lambda bits: (f"0f{bits:08X}", Float(bits, 4))),
)
operands = st.one_of(
    simple_operands,
    st.tuples(names, offsets).map(lambda pair: ("[{}+{}]".format(*pair), Address(*pair))),
    st.lists(simple_operands, min_size=1, max_size=4).map(
        lambda pairs: (
            "{" + ", ".join(text for text, _ in pairs) + "}",
            Compound(tuple(each for _, each in pairs)),
        )
    ),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(operands, max_size=4), st.sampled_from([" ", "\t", "\n ", " /* ; } */ ", " // ; {\n"]))
def test_a_printed_instruction_parses_back(pairs, gap):
    row = f"op.x.y{gap}{f',{gap}'.join(text for text, _ in pairs)};"
    ((instruction,),) = parse_all(f".version 8.0\n.target sm_80\n.entry k(){gap}{{{gap}{row}{gap}}}")
    assert (instruction.mnemonic, instruction.operands) == ("op.x.y", tuple(each for _, each in pairs))


def test_damaged_text_parses_or_raises_a_syntax_error():
    generator = random.Random(1)
    pieces = [
        *'{}()[];,.:"\\|@!=<>-+ \n\0',
        "0x",
        "09",
        "9" * 5000,
        "/*",
        "//",
        "٣",
        "\ud800",
        ".loc 1",
        ".func",
    ]
    parsed = 0
    for _ in range(1500):
        text = SAMPLE
        for _ in range(generator.randint(1, 4)):
            start = generator.randrange(len(text))
            text = text[:start] + generator.choice(["", *pieces]) + text[start + generator.choice([0, 1, 9]) :]
        with contextlib.suppress(PtxSyntaxError):
            parse_all(text)
            parsed += 1
    assert 0 < parsed < 1500
