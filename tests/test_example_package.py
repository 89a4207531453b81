import os
import shutil
import subprocess
import sys
from pathlib import Path

import rtcx_lab as rtcx

EXAMPLE = Path(__file__).parent.parent / "examples" / "windowed"


def test_the_example_runs_with_neither_ipython_nor_its_sources(device, tmp_path, run_python):
    checkout = shutil.copytree(EXAMPLE, tmp_path / "checkout")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "RTCX_CACHE_DIR": str(checkout / "cache")}
    subprocess.run(["sh", checkout / "build-kernels.sh"], check=True, env=environment)
    shutil.move(checkout / "windowed", tmp_path)
    shutil.rmtree(checkout)

    usage = (EXAMPLE / "README.md").read_text().partition("```python\n")[2].partition("```")[0]
    script = f"""import sys; sys.modules["IPython"] = None\n{usage}
print(windowed.fold(x.astype("int32"), 3, "__device__ int op(int a, int b) {{ return 10 * a + b; }}"))
"""
    result = run_python(script, env={"RTCX_DEVICE": rtcx.settings.device, "RTCX_CACHE_DIR": str(tmp_path / "cache")})
    assert result.stdout == "[3. 4. 4. 5.]\n[314 141 415]\n"
