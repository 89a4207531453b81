// Exercises 10.1 and 10.2: an operator under which a wrong start or a wrong order shows.
__device__ ELEMENT op(ELEMENT a, ELEMENT b) { return a - b; }
