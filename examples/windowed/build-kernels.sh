#!/bin/sh
# Run before the wheel is built. The wheel holds the bundle, and nothing from kernels/.
set -e
cd "$(dirname "$0")"
python -m rtcx_lab build kernels/fold.cu kernels/include -o windowed/kernels.rtcx \
  --arch sm_75,sm_90 --matrix ELEMENT=float,double,int
