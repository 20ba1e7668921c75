"""libtorch for C++ programs: built for a target triple, or taken from a wheel."""
