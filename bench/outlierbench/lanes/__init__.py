"""The pack type, vector maths, compiling and caching: all that knows Numba's internals."""
