from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pygments.token import Comment, Error, Keyword, Name, Number

from rtcx_lab.formats.opcodes import describe
from rtcx_lab.formats.ptx_rows import PtxModule, reached
from rtcx_lab.formats.sass import live_registers, sass_rows, sections
from rtcx_lab.views.inspector.difference import aligned, normalised
from rtcx_lab.views.lexers import PtxListingLexer, SassLexer

SASS = (Path(__file__).parent / "listing.sass").read_text()
PTX = r"""
.version 8.0
.target sm_80
.extern .func far();
.global .u64 table[1] = {near};
.func near() { ret; }
.func idle() { ret; }
.visible .entry k(
	.param .u64 k_param_0
)
{
	.reg .pred %p<2>;
$L__BB0_1:
	.loc 1 7 3
	.loc 2 3 1, function_name $L__info_string0, inlined_at 1 7 3
	mov.u64 	%rd1, table;
$L__tmp1:
	call.uni
	far,
	(
	);
	@%p1 bra 	$L__BB0_1;
}
.file 1 "/k.cu"
.file 2 "/\303\251.cu"
.section .debug_str
{
$L__info_string0:
.b8 95,90,50
.b8 111,112,102,0
}
"""


def test_sass_rows_have_offsets_and_chains_of_inlined_calls():
    rows = sass_rows(sections(SASS)["_Z1kPf"], "_Z1kPf")
    assert [(row.text, row.position, [line for _, line in row.frames]) for row in rows if row.kind != "directive"] == [
        ("k(float*)", None, []),
        ("IMAD.MOV.U32 R1, RZ, RZ, c[0x0][0x28]", 0, [5]),
        ("S2R R0, SR_CTAID.X", 0x10, [5]),
        (".L_x_3:", None, []),
        ("@!P0 FMNMX R7, |R4|.reuse, -1.5e-07, !PT", 0x20, [9, 3, 7]),
        ("@P1 BRA `(.L_x_3)", 0x30, [8]),
        ("NOP", 0x40, [8]),
        ("EXIT", 0x50, [8]),
        ("finish(float)", None, []),
        ("RET.REL.NODEC R4 `(_Z1kPf)", 0x60, []),
    ]
    assert {row.mnemonic for row in rows if row.text.startswith("@")} == {"FMNMX", "BRA"}


def test_live_registers():
    assert live_registers(sections(SASS)["other"]) == {0: 1, 0x10: 104, 0x20: 0}


def test_ptx_rows_join_a_call_and_hide_what_nothing_jumps_to():
    rows = PtxModule(PTX).rows("k")
    assert [(row.text, row.position) for row in rows if row.kind != "directive"] == [
        ("k", None),
        ("$L__BB0_1:", 13),
        ("mov.u64 %rd1, table;", 16),
        ("call.uni far, ( );", 18),
        ("@%p1 bra $L__BB0_1;", 22),
    ]
    assert (rows[1].text, rows[-1].text) == (".visible .entry k(", "}")
    assert rows[-2].frames == (("/é.cu", 3), ("/k.cu", 7))


def test_what_a_ptx_kernel_reaches_across_modules_and_tables():
    modules = [PtxModule(PTX), PtxModule(".version 8.0\n.target sm_80\n.visible .func far() { ret; }")]
    assert [name for _, name in reached(modules, "k")] == ["k", "table", "far", "near"]
    assert modules[0].inlined("k") == {"_Z2opf"}


def test_the_sass_lexer():
    tokens = list(SassLexer().get_tokens(SASS))
    assert "".join(text for _, text in tokens) == SASS and not any(kind is Error for kind, _ in tokens)
    assert {
        (Comment.Multiline, "/*0020*/"),
        (Name.Decorator, "@!P0"),
        (Keyword, "IMAD"),
        (Keyword.Type, ".MOV.U32"),
        (Name.Variable, "R7"),
        (Name.Builtin, "SR_CTAID.X"),
        (Number, "1.5e-07"),
        (Number.Hex, "0x28"),
        (Name.Label, ".L_x_3:"),
        (Name.Label, ".L_x_3"),
        (Keyword.Pseudo, ".section"),
    } <= set(tokens)


def test_the_ptx_lexer_keeps_names_whole():
    tokens = set(PtxListingLexer().get_tokens("\t@!%p1 ld.shared::cta.v2.f32 %f1, [stamp_param_0];"))
    assert {(Keyword, "ld"), (Keyword.Type, ".shared::cta.v2.f32"), (Name, "stamp_param_0")} <= tokens


@pytest.mark.parametrize(
    ("language", "mnemonic", "category", "words"),
    [
        ("sass", "IMAD.MOV.U32", "move", "Copies"),
        ("sass", "IMAD.WIDE.U32", "integer", "64-bit"),
        ("sass", "UIADD3", "uniform", "whole warp, on uniform registers: adds three"),
        ("sass", "FMUL32I", "float", "Multiplies"),
        ("sass", "UNHEARD.OF", "other", ""),
        ("ptx", "ld.volatile.shared::cta.f32", "shared memory", "Loads from shared"),
        ("ptx", "fma.rn.f64", "double", "rounding once"),
        ("ptx", "add.s32", "integer", "Adds"),
    ],
)
def test_explanations(language, mnemonic, category, words):
    assert describe(language, mnemonic).category == category and words in describe(language, mnemonic).meaning


def test_normalising_leaves_constants_and_modifiers():
    assert (
        normalised("@!P0 F2F.F64.F32 R12.reuse, UR4, c[0x0][0x28], RZ") == "@!P# F2F.F64.F32 R#, UR#, c[0x0][0x28], RZ"
    )
    assert (
        normalised("@%p12 ld.param.f32 %rd3, [_Z1kPf_param_1], $L__BB0_3")
        == "@%p# ld.param.f32 %rd#, [param_1], $L__BB#"
    )
    assert normalised("R2UR UR4, R2") == "R2UR UR#, R#"


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abc")))
def test_alignment_keeps_every_line_in_order(before, after):
    pairs = aligned(before, after)
    assert [left for left, _ in pairs if left is not None] == list(range(len(before)))
    assert [right for _, right in pairs if right is not None] == list(range(len(after)))


def test_one_insertion_into_repeating_code_is_one_change():
    before = ["load", "add", "store"] * 20_000
    pairs = aligned(before, [*before[:30_001], "new", *before[30_001:]])
    assert [pair for pair in pairs if None in pair] == [(None, 30_001)]
