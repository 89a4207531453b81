"""The project's own parsers give the right answer on what they should read, and survive anything else."""

import contextlib
import shlex
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtcx_lab as rtcx
from rtcx_lab.cxx.characters import stray_characters
from rtcx_lab.cxx.directives import include_sites
from rtcx_lab.cxx.lexer import without_comments
from rtcx_lab.cxx.scan import scan
from rtcx_lab.cxx.type_text import parse_function, parse_type, split_arguments, template_parts
from rtcx_lab.engine.compiler.host_code.edits import INSERTED
from rtcx_lab.engine.compiler.host_code.program import Program
from rtcx_lab.engine.compiler.host_code.removal import Removal
from rtcx_lab.engine.compiler.host_code.sources import Sources
from rtcx_lab.engine.toolchain.options import parse_options
from rtcx_lab.formats.demangle import demangle, demangle_within
from rtcx_lab.formats.logs import parse_log, spills, stage_seconds
from rtcx_lab.notebook.magics.line import leading_name, parse_inputs, parse_line
from rtcx_lab.util.text import clean_source, decode

quick = settings(max_examples=150)
identifiers = st.from_regex(r"x[a-z0-9]{0,6}", fullmatch=True)
paths = st.from_regex(r"[a-zé核][a-z0-9é_. -]{0,8}(/[a-z]{1,4})?\.h", fullmatch=True)


def soup(words, most=30):
    """Text made of a language's own pieces gets deeper into a parser than random text does."""
    pieces = st.sampled_from([*words.split(), " ", " ", "\n"]) | st.text(max_size=2)
    return st.lists(pieces, max_size=most).map("".join)


directive_soup = soup(
    r"""# %: include include_next if endif define __has_include ( ) < > " ' \ // /* */ R"x( )x" a.h"""
)
code_soup = st.lists(
    st.sampled_from(
        [
            *[
                "__global__",
                "__device__",
                "__host__",
                "void",
                "int",
                "const",
                "constexpr",
                "static",
                "virtual",
                "struct",
                "enum",
                "typedef",
                "using",
                "namespace",
                "template",
                "operator",
                "extern",
                '"C"',
                "public:",
                "friend",
                "a",
                "b",
                "main",
                "M",
                "(",
                ")",
                "(",
                ")",
                "{",
                "}",
                "{",
                "}",
                "[",
                "]",
                "<",
                ">",
                ";",
                ";",
                ":",
                "::",
                ",",
                "=",
                "*",
                "~",
                "<<<",
                ">>>",
                "é",
                "'",
                '"',
                "/*",
                "*/",
            ],
            *("\n", "\n#if A\n", "\n#if 0\n", "\n#else\n", "\n#endif\n", "\n#define M(x) x##a;\n", "\n#pragma a\n"),
            *("void a() {}", "struct b {", "};", "template <int a>", "__global__ void k(b a) {}", "k<1><<<1, 1>>>();"),
        ]
    ),
    max_size=40,
).map(" ".join)

HIDDEN = ["// {}", "/* {} */", "/*\n{}\n*/", "// \\\n{}", 'auto s = R"x(\n{}\n)x";', "int a; {}"]
SEEN = [
    "{}",
    "  {} // c",
    "/* c */ {}",
    "#if 0\n{}\n#endif",
    "char c = '\"';\n{}",
    'auto s = "/*";\n{}',
    "int n = 1'0;\n{}",
]


@quick
@given(
    st.lists(st.tuples(paths, st.sampled_from(['"{}"', "<{}>"]), st.sampled_from(HIDDEN + SEEN)), max_size=6), st.data()
)
def test_includes_are_found_wherever_the_preprocessor_sees_them(rows, data):
    openings = st.sampled_from(["#include ", "#include", "#  include\t", "%:include ", "#/**/include \\\n"])
    lines = [
        place.format((data.draw(openings) if place in SEEN else "#include ") + form.format(name))
        for name, form, place in rows
    ]
    text = "\n".join(lines)
    expected = [(name, form.format(name)) for name, form, place in rows if place in SEEN]
    assert [(site.name, text[site.start : site.end].lstrip("\\\n")) for site in include_sites(text)] == expected


@quick
@given(directive_soup)
def test_any_text_gives_includes_that_lie_inside_it(text):
    assert len(without_comments(text)) == len(text)
    assert all(0 <= site.start < site.end <= len(text) for site in include_sites(text))
    assert all(
        text.split("\n")[one.lines[0] - 1][one.first_column - 1] == one.character for one in stray_characters(text)
    )


@quick
@given(st.binary(max_size=40))
def test_any_bytes_give_clean_text_or_a_clear_error(data):
    try:
        text = clean_source(decode(data), "file")
    except rtcx.CompileError as error:
        assert "file is not source text" in str(error)
    else:
        assert not {"\r", "\0"} & set(text)


@settings(max_examples=400)
@given(code_soup, st.integers(0, 2))
def test_removal_only_blanks_and_keeps_every_line(text, refused):
    program = Program(Sources({"": text}, {}, {}, frozenset(), (), (), default_device=False))
    places = [(file, one.item.start) for file, entity, _ in program.entities for one in entity.walk()]
    removal = Removal(program, Counter(dict.fromkeys(places, refused)) if refused else Counter())
    prepared = removal.texts()[""]
    left = INSERTED.sub("", prepared).replace("\\u00e9", "é")
    assert len(left) == len(text)
    assert all(ours == theirs or (ours in " ;#" and theirs != "\n") for ours, theirs in zip(left, text, strict=True))
    assert all(site.end <= len(prepared.encode()) for site in scan(prepared, False).sites)
    assert all(name for name, _ in removal.left_out())


messages = st.from_regex(r'[a-z][a-z "():;]{0,20}[a-z]', fullmatch=True)
severities = st.sampled_from([("error", "error"), ("catastrophic error", "error"), ("warning #177-D", "warning")])


@quick
@given(
    st.lists(st.tuples(paths, st.integers(1, 10**6), severities, messages, st.text("aé核 (", max_size=8)), max_size=4)
)
def test_diagnostics_are_read_back(rows):
    log, expected = "", []
    for file, line, (word, severity), message, before in rows:
        log += f"{file}({line}): {word}: {message}\n  {before}x = 1;\n  {' ' * len(before.encode())}^\n\n"
        expected.append(rtcx.Diagnostic(severity, message, file, line, len(before) + 1, f"{before}x = 1;"))
    assert parse_log(log + '1 error detected in the compilation of "a.cu".') == list(dict.fromkeys(expected))


@quick
@given(
    soup(
        "a.cu (1): ( ) : error: warning: note: ptxas nvrtc: #1-D ^ _Z1fv at line of detected during: 9 ms , . Frontend"
    )
    | st.builds(", NVVM Optimizer, {}, ms\nnvJitLinkComplete time to finish: {}".format, soup("1 ."), soup("1 ."))
)
def test_any_log_gives_diagnostics_that_print(log):
    assert all(one.severity in str(one) for one in parse_log(log))
    assert all(seconds >= 0 for seconds in stage_seconds(log).values())
    assert all(one.stores >= 0 for one in spills(log).values())


# Each type as it is mangled, and as it is spelt.
types = st.recursive(
    st.sampled_from([("i", "int"), ("f", "float"), ("y", "unsigned long long"), ("b", "bool")])
    | identifiers.map(lambda name: (f"{len(name)}{name}", name)),
    lambda inner: (
        inner.map(lambda one: (f"P{one[0]}", f"{one[1]}*"))
        | st.tuples(inner, st.integers(0, 99)).map(lambda p: (f"3BoxI{p[0][0]}Li{p[1]}EE", f"Box<{p[0][1]}, {p[1]}>"))
    ),
    max_leaves=4,
)


@quick
@given(identifiers, identifiers, st.lists(types, min_size=1, max_size=5))
def test_mangled_signatures_are_read_back(scope, name, params):
    mangled = f"_ZN{len(scope)}{scope}{len(name)}{name}E" + "".join(code for code, _ in params)
    function = parse_function(demangle(mangled))
    assert function.name == f"{scope}::{name}"
    assert [param.spelling.replace("> >", ">>") for param in function.params] == [text for _, text in params]


@quick
@given(soup("_Z _Z N E I L S_ S0_ T_ P K R A3_ F v i 1a 3foo 99 J Dp X C1 $1 .2 __nv_static_3_", most=14))
def test_any_symbol_gives_text(symbol):
    assert isinstance(parse_function(demangle(symbol)).name, str)
    assert demangle_within(f"[{symbol}]").startswith("[")


@quick
@given(soup("int float const :: < > ( ) [ ] * & && , 3 -1 ² ... operator noexcept void (anonymous namespace) a"))
def test_any_type_text_gives_a_type(text):
    assert isinstance(parse_type(text).spelling, str)
    assert parse_function(text).name in text.replace("(anonymous namespace)::", "")
    assert text.startswith(template_parts(text)[0])
    assert all(part in text for part in split_arguments(text))


@quick
@given(identifiers, st.lists(st.tuples(st.sampled_from(["-D", "-I"]), paths, st.booleans()), max_size=4), st.booleans())
def test_magic_lines_are_read_back(name, options, quiet):
    words = [word for flag, value, apart in options for word in ([flag, value] if apart else [flag + value])]
    line = shlex.join([name, *words, *["--quiet"] * quiet]) + " --instantiate k<float, 3> --timeout=2.5 # why"
    parsed = parse_line(line)
    assert (leading_name(line), parsed.words, parsed.quiet) == (name, [name], quiet)
    assert (parsed.instantiate, parsed.timeout) == (["k<float, 3>"], 2.5)
    assert [value for _, value in parse_options(parsed.options, "compile").items] == [value for _, value, _ in options]


@quick
@given(
    st.lists(st.tuples(identifiers | paths.map('"{}"'.format), st.sampled_from([" ", ", ", "\n", "\r\n", " # c\n"])))
)
def test_link_lists_are_read_back(rows):
    assert parse_inputs("".join(word + gap for word, gap in rows)) == [word.strip('"') for word, _ in rows]


@quick
@given(soup("""a - -- -D -I -arch -std --timeout --instantiate --quiet = < > " ' \\ # , ~ 1e99 0 \u201c \u2013 \0"""))
def test_any_magic_line_is_read_or_refused(line):
    if "\0" in line:
        with pytest.raises(rtcx.RtcxError, match="NUL"):
            parse_inputs(line)
    else:
        assert all(parse_inputs(line))
    with contextlib.suppress(rtcx.RtcxError):
        leading_name(line)
        parsed = parse_line(line)
        assert parsed.timeout is None or parsed.timeout > 0
        assert all(flag.startswith("--") for flag in parse_options(parsed.options, "compile").flags())


def test_a_name_that_doubles_at_each_step_is_left_mangled():
    def nested_pairs(steps):
        return "_Z1f1a1bIS_S_E" + "".join(
            f"S0_IS{digit}_S{digit}_E" for digit in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:steps]
        )

    assert demangle(nested_pairs(1)) == "f(a, b<a, a>, b<b<a, a>, b<a, a>>)"
    assert demangle(nested_pairs(8)).count("a") == 2**10 - 1
    assert demangle(nested_pairs(20)) == nested_pairs(20)
