import json
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.views.inspector.colouring import plain_text
from rtcx_lab.views.inspector.inspection import Question


@pytest.fixture(scope="session")
def text_of():
    return lambda name: (Path(__file__).parent / f"{name}.cu").read_text()


@pytest.fixture(scope="session")
def op(text_of):
    return rtcx.compile(text_of("op"), name="op", arch=80)


@pytest.fixture(scope="session")
def body(text_of):
    return rtcx.compile(text_of("body"), name="body", arch=80)


@pytest.fixture(scope="session")
def prog(op, body):
    return rtcx.link([op, body], name="prog", arch=80)


@pytest.fixture(scope="session")
def ask():
    """What the browser would be sent."""

    def ask(inspector, topic, function=None, option=None, target=None):
        answer = inspector.answer(Question(topic, target, function or inspector.overview["function"], option))
        return json.loads(json.dumps(answer))

    return ask


@pytest.fixture(scope="session")
def instructions():
    """A pane's instructions, each as its text and its places, the innermost first."""

    def instructions(listing, language):
        pane, files = listing[language], listing["files"]
        names = [f"{files[file]['name']}:{line + files[file]['above']}" for file, line in listing["frames"]]
        rows = zip(pane["text"], pane["kind"], pane["place"], strict=True)
        return [(plain_text(text), [names[f] for f in listing["places"][at]]) for text, kind, at in rows if kind == "i"]

    return instructions
