"""What a card adds between an edit and the finished launch, in a real Jupyter kernel, against `--quiet`.

The two sides take turns, and each is timed from the request to the last message. With no GPU, launches are simulated.
"""

import os
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

from _tables import duration, heading, row
from jupyter_client.manager import start_new_kernel

KERNELS = Path(__file__).parent / "kernels"
OP = "__device__ float op(float a, float b) { return a + b + EDIT; }"
SIDES = {"card": "", "quiet": " --quiet"}
SETUP = "%load_ext rtcx_lab\nfrom rtcx_lab import xp\nx, out = xp.ones(256, 'float32'), xp.zeros(256, 'float32')"


class Notebook:
    def __init__(self, folder: str) -> None:
        environment = {**os.environ, "RTCX_CACHE_DIR": folder, "IPYTHONDIR": folder, "CUDA_CACHE_DISABLE": "1"}
        self.manager, self.client = start_new_kernel(env=environment)

    def run(self, *cells: str) -> float:
        started = time.perf_counter()
        for cell in cells:
            content = {"code": cell, "silent": False, "store_history": True}
            request = self.client.session.msg("execute_request", content, metadata={"cellId": cell.split("\n")[0]})
            self.client.shell_channel.send(request)
            reply = self.client.get_shell_msg(timeout=120)["content"]
            assert reply["status"] == "ok", reply
            while True:
                message = self.client.get_iopub_msg(timeout=120)
                is_ours = message["parent_header"].get("msg_id") == request["header"]["msg_id"]
                if is_ours and message["content"].get("execution_state") == "idle":
                    break
        return time.perf_counter() - started


def measure(notebook: Notebook, work: str, rounds: int, name: str, source: str, launch: str, result: int) -> None:
    samples: dict[str, list[float]] = {side: [] for side in SIDES}
    numbers = count(1)
    for turn in range(rounds):
        for side in sorted(SIDES, reverse=turn % 2 == 1):
            number = next(numbers) if "EDIT" in source else 0
            cell = f"%%cuda_fragment {name}_{side}{SIDES[side]}\n{source.replace('EDIT', f'{number}.0f')}"
            samples[side].append(notebook.run(cell, launch.format(side)))
            notebook.run(f"assert out[0] == {result} + {255 if name == 'op' else 1} * {number}; out[0] = 0")
    card, quiet = (statistics.median(samples[side]) for side in SIDES)
    cost = card / quiet - 1
    row(work, duration(card), duration(quiet), f"{cost:+.1%}")


def main(notebook: Notebook) -> None:
    small = (KERNELS / "axpb.cu").read_text()
    body = (KERNELS / "block_reduce.cu").read_text().replace("EDIT", "0.0f")
    notebook.run(SETUP, f"%%cuda_fragment body\n{body}")
    for side, flag in SIDES.items():
        operator = f"%%cuda_fragment op_{side}{flag}\n{OP.replace('EDIT', '0.0f')}"
        notebook.run(operator, f"%link prog_{side} body op_{side}{flag}")
    heading("Work", "With cards", "`--quiet`", "Cost")
    measure(notebook, "New operator for a CUB block reduce", 15, "op", OP, "prog_{}.reduce[1, 256](x, out, 256)", 256)
    launch = "small_{}.axpb[1, 256](x, out, 2.0, 256)"
    measure(notebook, "Edit of a three-line kernel", 31, "small", small, launch, 2)
    measure(notebook, "Unchanged three-line cell and its launch", 61, "small", small.replace("EDIT", "0.0f"), launch, 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        opened = Notebook(scratch)
        try:
            main(opened)
        finally:
            opened.manager.shutdown_kernel(now=True)
