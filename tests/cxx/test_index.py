"""What is read from a text is kept while builds use it, within a bound on size."""

import weakref

from rtcx_lab.cxx.directives import Macro, directives
from rtcx_lab.cxx.index import count_build, index_of
from rtcx_lab.cxx.macros import macro_definitions


def test_a_header_stays_indexed_while_the_old_texts_of_a_cell_are_dropped():
    header = "#define KEPT 1\n"
    first, oldest = directives(header), weakref.ref(index_of("int edit = 0;"))
    for edit in range(1, 1000):
        count_build()
        directives(f"int edit = {edit};")
        assert directives(header) is first
    assert oldest() is None


def test_large_texts_push_each_other_out():
    indexes = [weakref.ref(index_of(letter * 2**24)) for letter in "abcdef"]
    assert indexes[0]() is None and indexes[-1]() is not None


def test_definitions_are_read_through_comments_and_continued_lines():
    text = "/*\n#define HIDDEN\n*/\n#define F(a, \\\nb) a /* c\n */ \\\n+ b\n#define G (x)\n#define H()"
    found = [macro._replace(body=" ".join(macro.body.split())) for macro in macro_definitions([text], ["N=a=b"])]
    assert found == [Macro("F", "a, b", "a + b"), Macro("G", None, "(x)"), Macro("H", "", ""), Macro("N", None, "a=b")]
