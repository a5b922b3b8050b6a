"""One script a DVC stage. The work is done in the weakant package."""
