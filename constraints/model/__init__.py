"""What a kernel does to memory and flags. Planner, checker and simulator all start from this."""
