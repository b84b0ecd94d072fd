"""The gate that stops frames full of feces or water."""
