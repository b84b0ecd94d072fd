"""The stored forms of a model: a folder of weights, and the repository exported from it."""
