"""A small drawn dataset on which every branch of the model has something to learn."""
