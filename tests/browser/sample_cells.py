"""Cells that several test files run."""

LOAD = "%load_ext rtcx_lab\nfrom rtcx_lab import xp"
OP = "%%cuda_fragment op\n__device__ float op(float x) { return x * x; }"
BODY = """%%cuda_fragment body
__device__ float op(float);
__global__ void apply(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // one element each
  if (i < n) y[i] = op(x[i]);
}"""
LINK = "%%link prog\nbody  # the kernel\nop"
LAUNCH = "x = xp.ones(4, 'float32'); prog.apply[1, 4](x, x, 4)"
PROGRAM = [LOAD, OP, BODY, LINK, LAUNCH]

# Markup that would set `window.attacked` if it were not kept as text.
MARKUP = "</pre><script>attacked=1</script><img src=x onerror=attacked=1>"
