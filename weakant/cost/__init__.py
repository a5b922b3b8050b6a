"""What a run will cost: `weakant estimate`."""
