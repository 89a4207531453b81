// Exercise 2.2: the operator that the learner's kernel calls.
__device__ float combine(float a, float b) { return FORMULA; }
