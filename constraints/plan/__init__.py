"""The planner: order, addresses and sync. Nothing here is trusted; `check` judges its output."""
