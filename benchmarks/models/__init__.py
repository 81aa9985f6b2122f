"""The models: their data, the recipe of the bundled weights, accuracy and speed."""
