"""pto-isa C++."""
