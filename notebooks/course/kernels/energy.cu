// Exercise 7.1: the library that the learner's declarations must match.
struct Particle { float speed; float mass; };
extern "C" __device__ double energy(Particle p) { return 0.5 * p.mass * p.speed * p.speed; }
