"""DVC experiments that weakant runs by itself, such as the rows of the paper's tables."""
