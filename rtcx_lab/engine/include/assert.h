// NVRTC has assert built in, and honours NDEBUG, but ships no header of this name.
#pragma once
