__global__ void wasteful(const float* in, const float4* wide, float* out) {
  __shared__ float tile[32][32];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = in[32 * y + x];
  float value = tile[x][y]; __syncwarp();
  float4 four = wide[x];
  if (x % 2)
    out[32 * x + y] = sqrtf(value + four.x * four.y + four.z * four.w);
}
