"""The paper's model and the forecaster, and how they are saved and loaded."""
