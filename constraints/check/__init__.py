"""The checks on finished IR. Nothing here imports the planner."""
